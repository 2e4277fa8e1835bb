"""A fitted estimator's explanations, in terms of the user's own columns."""

from typing import Any

import numpy as np

from gpugbm.backends.scores import add_offsets
from gpugbm.compiler.arguments import Array
from gpugbm.devices import on_host
from gpugbm.estimators.dataset import to_predict
from gpugbm.estimators.model import FittedModel
from gpugbm.explain.shapley import shapley_values
from gpugbm.explain.structure import column_totals, node_table
from gpugbm.explain.values import column_values
from gpugbm.extras import extra

SHAP_EFFORT = 100


class ExplainedModel(FittedModel):
    def _shapley(self, X: Any, offset: Any, paired: bool) -> Array:
        source, offset = to_predict(X, offset)
        self._check_fitted()
        tree_nodes = len(self.forest_.left) // max(self.forest_.n_trees, 1)  # a row visits them all
        with self._open(source, max(SHAP_EFFORT, tree_nodes)) as backend:
            offsets = self._offsets(backend, source, offset)
            xp, columns = np if source.card is None else backend.xp, self.schema_.feature_columns()
            values = shapley_values(self._predictor(backend, source), columns, paired, xp)
            bases = values[:, -1, -1] if paired else values[:, -1]
            add_offsets(bases.T, offsets, self._objective())
        return values[..., 0] if self.forest_.n_outputs == 1 else values

    def shap_values(self, X: Any, offset: Any = None) -> Array:
        """Exact TreeSHAP: (rows, columns + 1), with a last axis if there are several outputs.

        The last column is the base value, with any offset. A row adds up to its raw score.
        """
        return self._shapley(X, offset, paired=False)

    def shap_interaction_values(self, X: Any, offset: Any = None) -> Array:
        """(rows, columns + 1, columns + 1), symmetric. Either axis adds up to `shap_values`."""
        return self._shapley(X, offset, paired=True)

    def explain(self, X: Any, offset: Any = None) -> Any:
        """`shap_values` as a `shap.Explanation`, which that package's plots take."""
        shap, values = extra("shap"), on_host(self.shap_values(X, offset))
        numbers, shown = column_values(self.schema_, to_predict(X, None)[0])
        return shap.Explanation(
            values[:, :-1],
            values[:, -1],
            numbers,
            shown,
            feature_names=self.schema_.column_names(),
            output_names=self._output_names() if values.ndim > 2 else None,
        )

    def _output_names(self) -> list[str]:
        """Of the raw scores."""
        n_outputs = self.forest_.n_outputs
        levels = vars(self).get("objective_settings_", {}).get("quantile")
        if self.n_targets_ > 1:
            targets = vars(self).get("target_names_") or vars(self).get("file_settings_", {}).get(
                "target"
            )
            return list(targets or (f"target {output}" for output in range(n_outputs)))
        if "classes_" in vars(self):
            return list(map(str, vars(self)["classes_"][-n_outputs:]))
        if n_outputs == 1:
            return ["score"]
        return [f"quantile {level}" for level in levels] if levels else ["mean", "log spread"]

    def importances(self, by: str = "gain") -> dict[str, float]:
        """Each column's total over its splits of their "gain" or "cover", or their "count"."""
        self._check_fitted()
        totals = column_totals(self.forest_, self.schema_, by)
        return dict(zip(self.schema_.column_names(), totals.tolist(), strict=True))

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the total gain of all splits; zeros if there is no split."""
        self._check_fitted()
        gains = column_totals(self.forest_, self.schema_, "gain")
        return gains / (gains.sum() or 1.0)

    def trees_to_dataframe(self) -> Any:
        """A pandas data frame with a row for each node. docs/explaining.md has its columns."""
        self._check_fitted()
        return extra("pandas").DataFrame(node_table(self.forest_, self.schema_))
