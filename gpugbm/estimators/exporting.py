"""A fitted estimator in other runtimes' formats. docs/export.md has their inputs and outputs."""

from typing import TYPE_CHECKING

from gpugbm.estimators.model import FittedModel
from gpugbm.extras import extra
from gpugbm.formats.exports.portable import Portable

if TYPE_CHECKING:
    import onnx
    import treelite


class Exportable(FittedModel):
    def _portable(self) -> Portable:
        self._check_fitted()
        return Portable(self.forest_, self.schema_, self._objective(), vars(self).get("classes_"))

    def to_onnx(self, *, leaves: bool = False) -> "onnx.ModelProto":
        """A graph from the model's columns to `prediction`, `probabilities` and raw `scores`.

        With `leaves`, it also gives the leaf that each row reaches in each tree.
        """
        extra("onnx")
        from gpugbm.formats.exports.onnx_model import onnx_model

        return onnx_model(self._portable(), leaves)

    def to_treelite(self, *, raw: bool = False) -> "treelite.Model":
        """A Treelite model that gives predictions or probabilities, or with `raw` the scores."""
        extra("treelite")
        from gpugbm.formats.exports.treelite_model import treelite_model

        return treelite_model(self._portable(), raw)
