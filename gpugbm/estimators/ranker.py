"""Learning to rank."""

from collections.abc import Iterator
from os import PathLike
from typing import Any, Self

from gpugbm.backends.protocol import Backend, Labels
from gpugbm.compiler.arguments import Array
from gpugbm.estimators.base import GBMEstimator
from gpugbm.estimators.dataset import training_set, watched_sets
from gpugbm.estimators.inputs import Given, checked_targets, numbered
from gpugbm.objectives import Objective
from gpugbm.objectives.ranking import RANKING, lambdamart, pairwise
from gpugbm.params import CUSTOM, RankerParameters

USUAL_PARTNERS = 32


def _flat(backend: Backend, scores: Array) -> Array:
    return scores.reshape(-1)


class Ranker(RankerParameters, GBMEstimator):
    def _objective(self) -> Objective:
        if self.objective_ == CUSTOM:
            return RANKING
        partners = int(self.lambdarank_num_pair_per_sample or USUAL_PARTNERS)
        return {"lambdamart": lambdamart, "pairwise": pairwise}[self.objective_](partners)

    def _n_outputs(self) -> int:
        return 1

    def _count_targets(self, y: Array) -> int:
        if y.ndim > 1:
            raise ValueError(f"y must be one relevance for each row, but its shape is {y.shape}")
        return 1

    def _targets(self, backend: Backend, given: Given, kept_rows: Array) -> Array:
        if given.qid is None:
            raise ValueError(
                "a ranker needs each row's query: give qid, or eval_qid for an eval_set. "
                "scikit-learn's searches pass qid to score only with enable_metadata_routing"
            )
        relevance = checked_targets(backend, given.y, self._objective())
        queries = backend.to_float64(numbered(backend, given.qid, kept_rows, "qid"))
        return backend.xp.stack([relevance[kept_rows] if len(kept_rows) else relevance, queries]).T

    def _groups(self, backend: Backend, given: Given, labels: Labels) -> Array:
        """A query is always held out whole."""
        queries = labels.targets[:, 1].astype("int64")
        if (groups := super()._groups(backend, given, labels)) is None:
            return queries
        if len(backend.xp.unique(queries * len(queries) + groups)) > int(queries.max()) + 1:
            raise ValueError("groups parts the rows of a query: each query must lie in one group")
        return groups

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any = None,
        *,
        qid: Any = None,
        sample_weight: Any = None,
        eval_set: Any = None,
        eval_qid: Any = None,
        groups: Any = None,
        offset: Any = None,
        init_model: Any = None,
        checkpoint: str | PathLike[str] | None = None,
    ) -> Self:
        """Train on rows in any order: y is each one's relevance, and `qid` names its query.

        `eval_qid` has an array for each entry of `eval_set`. The rest is as for a regressor.
        """
        data = training_set(
            X, y=y, qid=qid, sample_weight=sample_weight, offset=offset, groups=groups
        )
        return self._fit(data, watched_sets(eval_set, eval_qid), init_model, checkpoint)

    def predict(self, X: Any, offset: Any = None) -> Array:
        """A score for each row. Within a query, the highest comes first."""
        return self._predict(X, offset, _flat)

    def staged_predict(self, X: Any, offset: Any = None) -> Iterator[Array]:
        """The scores after each round."""
        return self._predict_stages(X, offset, _flat)

    def score(
        self, X: Any, y: Any = None, qid: Any = None, sample_weight: Any = None, offset: Any = None
    ) -> float:
        """NDCG@10."""
        data = training_set(X, y=y, qid=qid, sample_weight=sample_weight, offset=offset)
        return self._measure("ndcg@10", data)
