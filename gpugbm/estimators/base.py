"""What the estimators share: fitting, raw scores, leaves, importances and saving."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gpugbm.backends.prediction import Predictor
from gpugbm.backends.protocol import Backend, Labels
from gpugbm.backends.trainer import add_offsets
from gpugbm.compiler.arguments import Array
from gpugbm.devices import Job, backend_for_fit, backend_for_prediction, on_host
from gpugbm.estimators.dataset import Dataset, training_set, watched_sets
from gpugbm.estimators.inputs import Given, checked_offsets, checked_source, numbered
from gpugbm.estimators.weights import relative_weights
from gpugbm.fitting.continuation import Earlier
from gpugbm.fitting.fit import Fitted, fit_forest, planned_rounds
from gpugbm.fitting.preparation import Labelled, Task, encode
from gpugbm.forest import Forest
from gpugbm.metrics import Scored, metrics_named
from gpugbm.objectives import Objective
from gpugbm.objectives.custom import custom
from gpugbm.objectives.objective import QUERIES
from gpugbm.params import (
    CUSTOM,
    MAX_CLASSES,
    Parameters,
    check_combination,
    check_parameters,
    objective_settings,
)
from gpugbm.tables.schema import Schema
from gpugbm.tables.sources import Source

# (backend, raw scores on its device) -> what the caller is given.
Finish = Callable[[Backend, Array], Array]


class GBMEstimator(Parameters, BaseEstimator):
    objective: Any
    forest_: Forest
    schema_: Schema
    device_: str
    objective_: str
    objective_settings_: dict[str, Any]
    n_targets_ = 1  # y's columns, where each has an output of its own

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _objective(self) -> Objective:
        """As fitted: it does not follow `set_params`. For a custom one, all but its derivatives."""
        raise NotImplementedError

    def _n_outputs(self) -> int:
        raise NotImplementedError

    def _count_targets(self, y: Array) -> int:
        return 1 if y.ndim == 1 else y.shape[1]

    def _guess_outputs(self, y: Array) -> int:
        return self._n_outputs()

    def _targets(self, backend: Backend, given: Given, kept_rows: Array) -> Array:
        """Check y, and give its `kept_rows` (all, if that is empty) as float64 on the device.

        A classifier that has no classes yet learns them.
        """
        raise NotImplementedError

    def _training_weights(self, backend: Backend, given: Given) -> Array | None:
        return given.weights

    def _groups(self, backend: Backend, given: Given, labels: Labels) -> Array | None:
        if given.groups is None:
            return None
        groups = numbered(backend, given.groups, labels.kept_rows, "groups")
        if not groups.any():
            raise ValueError("groups has only one value: there is nothing to hold out")
        return groups

    def _labelled(self, backend: Backend, data: Dataset, trains: bool) -> Labelled:
        given, known = data.given.suited_to(backend), vars(self).get("classes_")
        if (n_targets := self._count_targets(given.y)) != self.n_targets_:
            raise ValueError(f"y has {n_targets} column(s), and the model has {self.n_targets_}")

        def make() -> tuple[Labels, Array | None, Any]:
            raw_weights = self._training_weights(backend, given) if trains else given.weights
            weights, kept_rows = relative_weights(backend, raw_weights)
            labels = Labels(self._targets(backend, given, kept_rows), weights, kept_rows)
            groups = self._groups(backend, given, labels) if trains else None
            return labels, groups, vars(self).get("classes_")

        key = (
            type(self),
            self.objective_,
            repr(vars(self).get("class_weight")),
            np.array(known).tolist(),
        )
        labels, groups, classes = data.memo.recall(backend, f"labels {trains}", lambda _: key, make)
        if classes is not None:
            self.__dict__["classes_"] = classes
        objective, n_rows = self._objective(), given.source.n_rows
        if given.qid is not None and objective.labels != QUERIES:
            raise ValueError("qid is for GBMRanker: to hold rows out together, give groups")
        offsets = checked_offsets(backend, given.offsets, n_rows, self._n_outputs(), objective)
        if offsets is not None and len(labels.kept_rows):
            offsets = backend.xp.ascontiguousarray(offsets[:, labels.kept_rows])
        return Labelled(given.source, labels._replace(offsets=offsets), groups, data.memo)

    def _watched(self, task: Task, sets: Sequence[Dataset]) -> Iterator[Labelled]:
        for index, data in enumerate(sets):
            try:
                if task.training.labels.offsets is not None and data.given.offsets is None:
                    raise ValueError("the fit has an offset, so give (X, y, sample_weight, offset)")
                yield self._labelled(task.backend, data, trains=False)
            except ValueError as error:
                raise ValueError(f"eval_set[{index}]: {error}") from None

    def _inherit(self, earlier: Any) -> None:
        if not isinstance(earlier, GBMEstimator):
            raise TypeError(f"init_model must be a fitted estimator, not {type(earlier).__name__}")
        check_is_fitted(earlier, "forest_")
        for name in ("objective_", "objective_settings_"):
            if (theirs := vars(earlier).get(name, {})) != (ours := getattr(self, name)):
                raise ValueError(
                    f"init_model has {name[:-1]} {theirs!r}, and this fit has {ours!r}"
                )
        if not isinstance(earlier, type(self)) and not isinstance(self, type(earlier)):
            raise ValueError(f"init_model is a {type(earlier).__name__}")
        inherited = "n_targets_", "classes_", "feature_names_in_"
        self.__dict__.update(
            {name: vars(earlier)[name] for name in inherited if name in vars(earlier)}
        )

    @contextmanager
    def _task(self, data: Dataset, init_model: Any = None) -> Iterator[tuple[Self, Task]]:
        """Opens the device. The copy that it yields has learnt what y is."""
        check_parameters(self)
        check_combination(self)
        fresh, (source, y, *_) = self._unfitted_copy(), data.given
        fresh.objective_ = CUSTOM if callable(self.objective) else self.objective
        fresh.objective_settings_, fresh.n_targets_ = (
            objective_settings(self),
            fresh._count_targets(y),
        )
        if fresh.n_targets_ > MAX_CLASSES:
            raise ValueError(
                f"y has {fresh.n_targets_:,} columns, and the limit is {MAX_CLASSES:,}"
            )
        if init_model is not None:
            fresh._inherit(init_model)
        job = Job.of(source, fresh._guess_outputs(y), planned_rounds(self))
        with backend_for_fit(self, source.card, job) as backend:
            training = fresh._labelled(backend, data, trains=True)
            objective = fresh._objective()
            objective = custom(self.objective, objective) if callable(self.objective) else objective
            yield fresh, Task(backend, self, objective, fresh._n_outputs(), training)

    def _fit(self, data: Dataset, watched: Sequence[Dataset], init_model: Any) -> Self:
        with self._task(data, init_model) as (fresh, task):
            earlier = (
                None if init_model is None else Earlier(init_model.schema_, init_model.forest_)
            )
            fitted = fit_forest(task, list(fresh._watched(task, watched)), earlier)
        fresh._adopt(fitted, task.backend.name)
        names = data.given.source.labels
        if init_model is None and names and all(isinstance(name, str) for name in names):
            fresh.feature_names_in_ = np.array(names, object)
        self.__dict__ = fresh.__dict__
        return self

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        eval_set: Any = None,
        groups: Any = None,
        offset: Any = None,
        init_model: Any = None,
    ) -> Self:
        """Train on a data frame, an array, a sparse matrix or a `Dataset`. See docs/tables.md.

        Weights are relative: they are divided by their positive median, and rows of weight 0 are
        dropped. `eval_set` is a list of (X, y), each perhaps with weights and offsets, to measure
        after each round. Rows with the same value in `groups` are held out together. `offset` is
        added to the raw scores. With a fitted `init_model`, the new rounds follow its own. A fit
        that fails or is interrupted leaves the estimator as it was.
        """
        data = training_set(X, y=y, sample_weight=sample_weight, offset=offset, groups=groups)
        return self._fit(data, watched_sets(eval_set), init_model)

    def _unfitted_copy(self) -> Self:
        fresh = copy.copy(self)
        fresh.__dict__ = {name: value for name, value in vars(self).items() if name[-1] != "_"}
        return fresh

    def _adopt(self, fitted: Fitted, device: str) -> None:
        self.schema_, self.forest_, self.device_ = fitted.schema, fitted.forest, device
        self.n_features_in_ = fitted.schema.n_columns
        self.best_iteration_ = fitted.forest.n_rounds - 1
        self.evals_result_, self.recipe_ = fitted.history, fitted.recipe
        self.out_of_sample_ = fitted.out_of_sample

    def _open(self, X: Any) -> tuple[Backend, Source]:
        check_is_fitted(self, "forest_")
        check_parameters(self)
        source = checked_source(X)
        job = Job.of(source, self.forest_.n_outputs, self.forest_.n_rounds)
        return backend_for_prediction(self, self.device_, source.card, job), source

    def _predictor(self, backend: Backend, source: Source) -> Predictor:
        table = encode(backend, self.schema_, source, type(self).__name__)
        return Predictor(backend, self.forest_, table)

    def _with_offsets(
        self, backend: Backend, source: Source, offset: Any, finish: Finish
    ) -> Finish:
        objective = self._objective()
        offsets = checked_offsets(backend, offset, source.n_rows, self.forest_.n_outputs, objective)

        def finish_with_offsets(backend: Backend, scores: Array) -> Array:
            add_offsets(scores.T, offsets, objective)
            return _beside(source, finish(backend, scores))

        return finish_with_offsets

    def _predict(self, X: Any, offset: Any, finish: Finish) -> Array:
        backend, source = self._open(X)
        with backend:
            finish = self._with_offsets(backend, source, offset, finish)
            return finish(backend, self._predictor(backend, source).scores())

    def _predict_stages(self, X: Any, offset: Any, finish: Finish) -> Iterator[Array]:
        backend, source = self._open(X)
        with backend:
            finish = self._with_offsets(backend, source, offset, finish)
            stages = self._predictor(backend, source).staged_scores()
        for _ in range(self.forest_.n_rounds):
            with backend:  # left before each yield: the caller's device and stream stay its own
                stage = finish(backend, next(stages).copy())
            yield stage

    def _measure(self, metric: str, data: Dataset) -> float:
        """A named metric of the model on some rows."""
        backend, source = self._open(data)
        with backend:
            labels, objective = (
                self._labelled(backend, data, trains=False).labels,
                self._objective(),
            )
            scores = self._predictor(backend, source).scores()
            scores = (scores[labels.kept_rows] if len(labels.kept_rows) else scores).T.copy()
            add_offsets(scores, labels.offsets, objective)
            rows = Scored(scores, labels.targets, labels.weights)
            return metrics_named(metric, objective)[0].bind(backend, objective, rows)()

    def apply(self, X: Any) -> Array:
        """The leaf that each row reaches in each tree, as its node number within the tree.

        The shape is (rows, rounds), or (rows, rounds, outputs) with a tree for each output.
        """
        backend, source = self._open(X)
        with backend:
            leaves = _beside(source, self._predictor(backend, source).leaves())
        n_trees = self.forest_.round_trees
        return leaves if n_trees == 1 else leaves.reshape(source.n_rows, -1, n_trees)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the total gain of all splits; zeros if there is no split."""
        check_is_fitted(self, "forest_")
        gains = np.bincount(self.schema_.feature_columns(), self.forest_.gain_by_feature())
        return gains / (gains.sum() or 1.0)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model to one file, which `gpugbm.load` opens on any machine."""
        from gpugbm.estimators.persistence import save

        check_is_fitted(self, "forest_")
        save(self, path)


def _beside(source: Source, result: Array) -> Array:
    """A result is a CuPy array only if the input was on a GPU."""
    return on_host(result) if source.card is None else result
