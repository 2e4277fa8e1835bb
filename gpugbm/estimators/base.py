"""What the estimators' fits share: from the user's arguments to a task, and back."""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from os import PathLike
from typing import Any, Self, TypeVar

import numpy as np

from gpugbm.backends.prediction import labelled_scores
from gpugbm.backends.protocol import Backend, Labels
from gpugbm.compiler.arguments import Array
from gpugbm.devices import Job, run_fit
from gpugbm.estimators.dataset import Dataset, training_set, watched_sets
from gpugbm.estimators.explaining import ExplainedModel
from gpugbm.estimators.exporting import Exportable
from gpugbm.estimators.inputs import Given, checked_offsets, numbered
from gpugbm.estimators.weights import relative_weights
from gpugbm.fitting.continuation import Earlier
from gpugbm.fitting.fit import Fitted, fit_forest, planned_rounds
from gpugbm.fitting.preparation import Labelled, Task, blaming_eval_set
from gpugbm.formats.checkpoint import CheckpointFile
from gpugbm.metrics import Scored, metrics_named
from gpugbm.objectives.custom import custom
from gpugbm.objectives.objective import QUERIES
from gpugbm.params import (
    CUSTOM,
    MAX_CLASSES,
    check_combination,
    check_parameters,
    objective_settings,
)
from gpugbm.tables.pieces import spilled

Result = TypeVar("Result")


class GBMEstimator(ExplainedModel, Exportable):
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

    def _check_y_columns(self, given: Given, trains: bool) -> None:
        if (n_targets := self._count_targets(given.y)) != self.n_targets_:
            raise ValueError(f"y has {n_targets} column(s), and the model has {self.n_targets_}")
        if n_targets > 1 and (names := list(given.y_columns)):
            if trains:
                self.__dict__.setdefault("target_names_", names)
            own = vars(self).get("target_names_", names)
            if own != names and sorted(own) == sorted(names):
                raise ValueError(f"y's columns must be in the model's order: {', '.join(own)}")

    def _labelled(self, backend: Backend, data: Dataset, trains: bool) -> Labelled:
        given, known = data.given.suited_to(backend), vars(self).get("classes_")
        self._check_y_columns(given, trains)

        def make() -> tuple[Labels, Array | None, Any]:
            raw_weights = self._training_weights(backend, given) if trains else given.weights
            weights, kept_rows = relative_weights(backend, raw_weights)
            spill = partial(spilled, given.source.in_pieces().folder)
            targets = spill(self._targets(backend, given, kept_rows))
            labels = Labels(targets, spill(weights), kept_rows)
            groups = self._groups(backend, given, labels) if trains else None
            return labels, groups, vars(self).get("classes_")

        key = (
            type(self),
            self.objective_,
            self.objective_settings_,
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

    def _watched(self, task: Task, index: int, data: Dataset) -> Labelled:
        with blaming_eval_set(index):
            if task.training.labels.offsets is not None and data.given.offsets is None:
                raise ValueError("the fit has an offset, so give (X, y, sample_weight, offset)")
            return self._labelled(task.backend, data, trains=False)

    def _inherit(self, earlier: Any) -> None:
        if not isinstance(earlier, GBMEstimator):
            raise TypeError(f"init_model must be a fitted estimator, not {type(earlier).__name__}")
        earlier._check_fitted()
        for name in ("objective_", "objective_settings_"):
            if (theirs := vars(earlier).get(name, {})) != (ours := getattr(self, name)):
                raise ValueError(
                    f"init_model has {name[:-1]} {theirs!r}, and this fit has {ours!r}"
                )
        if not isinstance(earlier, type(self)) and not isinstance(self, type(earlier)):
            raise ValueError(f"init_model is a {type(earlier).__name__}")
        inherited = "n_targets_", "classes_", "feature_names_in_", "target_names_"
        self.__dict__.update(
            {name: vars(earlier)[name] for name in inherited if name in vars(earlier)}
        )

    def _ready_to_fit(self, y: Array, init_model: Any) -> Self:
        """An unfitted copy that knows its objective, y's width and what `init_model` passes on."""
        fresh = self._unfitted_copy()
        fresh.objective_ = CUSTOM if callable(self.objective) else self.objective
        fresh.objective_settings_ = objective_settings(self)
        fresh.n_targets_ = n_targets = fresh._count_targets(y)
        if n_targets > MAX_CLASSES:
            raise ValueError(f"y has {n_targets:,} columns, and the limit is {MAX_CLASSES:,}")
        if init_model is not None:
            fresh._inherit(init_model)
        return fresh

    def _run(
        self,
        work: Callable[[Any, Task], Result],
        data: Dataset,
        watched: Sequence[Dataset] = (),
        init_model: Any = None,
        n_models: int = 1,
    ) -> Result:
        """Opens the device. The copy that `work` is given has learnt what y is."""
        check_parameters(self)
        check_combination(self)
        source, y, weights, *_ = data.given
        fresh = self._ready_to_fit(y, init_model)
        job = Job.of(source, fresh._guess_outputs(y), planned_rounds(self))
        job = job.training_on(source, weights, self).watching([one.given.source for one in watched])
        earlier_nodes = 0 if init_model is None else len(init_model.forest_.left)
        job = job._replace(
            n_targets=fresh.n_targets_, n_models=n_models, earlier_nodes=earlier_nodes
        )

        def work_on(backend: Backend) -> Result:
            training = fresh._labelled(backend, data, trains=True)
            objective = fresh._objective()
            objective = custom(self.objective, objective) if callable(self.objective) else objective
            return work(fresh, Task(backend, self, objective, fresh._n_outputs(), training))

        return run_fit(self, source, job, [one.memo for one in (data, *watched)], work_on)

    def _fit(
        self, data: Dataset, watched: Sequence[Dataset], init_model: Any, checkpoint: Any
    ) -> Self:
        store = None if checkpoint is None else CheckpointFile(checkpoint)

        def fit(fresh: Self, task: Task) -> Self:
            earlier = None
            if init_model is not None:
                earlier = Earlier(init_model.schema_, init_model.forest_, init_model)
            sets = [fresh._watched(task, index, one) for index, one in enumerate(watched)]
            fresh._adopt(fit_forest(task, sets, earlier, store), task.backend.name)
            return fresh

        fresh: Self = self._run(fit, data, watched, init_model)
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
        checkpoint: str | PathLike[str] | None = None,
    ) -> Self:
        """Train on a data frame, an array, a sparse matrix, a `Dataset` or `Batches`.

        Weights are relative: they are divided by their positive median, and rows of weight 0 are
        dropped. `eval_set` is a list of (X, y), each perhaps with weights and offsets, to measure
        after each round. Rows with the same value in `groups` are held out together. `offset` is
        added to the raw scores. With a fitted `init_model`, the new rounds follow its own. A fit
        that fails or is interrupted leaves the estimator as it was; with a `checkpoint` file, the
        same call goes on from there.
        """
        data = training_set(X, y=y, sample_weight=sample_weight, offset=offset, groups=groups)
        return self._fit(data, watched_sets(eval_set), init_model, checkpoint)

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

    def _measure(self, metric: str, data: Dataset) -> float:
        """A named metric of the model on some rows."""
        with self._open(data.given.source) as backend:
            source, labels, *_ = self._labelled(backend, data, trains=False)
            table, objective = self._encoded(backend, source), self._objective()
            scores = labelled_scores(backend, objective, self.forest_, table, labels)
            rows = Scored(scores, labels.targets, labels.weights)
            return metrics_named(metric, objective)[0].bind(backend, objective, rows)()
