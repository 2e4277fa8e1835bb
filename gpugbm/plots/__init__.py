"""Pictures of a fitted model, and a page of them. matplotlib is imported at the first drawing."""

from gpugbm.plots.accuracy import calibration, learning_curves, residuals
from gpugbm.plots.effects import importance, shap_dependence, shap_summary
from gpugbm.plots.page import Report
from gpugbm.plots.reporting import report
from gpugbm.plots.trees import tree

__all__ = [
    "Report",
    "calibration",
    "importance",
    "learning_curves",
    "report",
    "residuals",
    "shap_dependence",
    "shap_summary",
    "tree",
]
