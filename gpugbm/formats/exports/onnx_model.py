"""A whole model in ONNX: from columns through scores to predictions."""

import numpy as np
import onnx

from gpugbm.formats.exports import onnx_features, onnx_trees
from gpugbm.formats.exports.onnx_graph import Graph
from gpugbm.formats.exports.portable import Link, Portable


def _linked(graph: Graph, link: Link, scores: str, n_outputs: int) -> str:
    match link:
        case Link.IDENTITY:
            return scores
        case Link.EXP:
            return graph.apply("Exp", scores)
        case Link.SIGMOID:  # a runtime's own Sigmoid may round small probabilities to 0
            odds = graph.apply("Exp", graph.apply("Neg", scores))
            return graph.apply("Reciprocal", graph.apply("Add", odds, 1.0))
        case Link.SOFTMAX:
            return graph.apply("Softmax", scores)
        case Link.SORT:
            return graph.apply("TopK", scores, [n_outputs], n_results=2, largest=0)
        case Link.MEAN_AND_SPREAD:
            return graph.apply("Where", [True, False], scores, graph.apply("Exp", scores))


def _labels(classes: np.ndarray) -> np.ndarray:
    labels = np.array(classes.tolist()) if classes.dtype == object else classes
    return labels if labels.dtype.kind in "biuf" else classes.astype(str).astype(object)


def _predictions(graph: Graph, model: Portable, scores: str) -> None:
    width = model.forest.n_outputs
    if model.classes is None:
        linked = _linked(graph, model.link, scores, width)
        if width == 1:
            return graph.output("prediction", graph.apply("Squeeze", linked, [1]), np.float64)
        return graph.output("prediction", linked, np.float64, width)
    if model.objective.n_targets > 1:
        present = graph.cast(graph.apply("Greater", scores, 0.0), np.int64)
        graph.output("prediction", present, np.int64, width)
    else:
        if width == 1:
            scores, width = graph.apply("Mul", scores, [-1.0, 1.0]), 2
        labels, best = _labels(model.classes), graph.apply("ArgMax", scores, axis=1, keepdims=0)
        graph.output("prediction", graph.apply("Gather", labels, best), labels.dtype)
    graph.output("probabilities", _linked(graph, model.link, scores, width), np.float64, width)


def onnx_model(model: Portable, with_leaves: bool) -> onnx.ModelProto:
    forest, graph = model.forest, Graph(onnx_features.input_names(model.schema))
    features = onnx_features.features(graph, model.schema)
    scores = onnx_trees.scores(graph, features, forest)
    _predictions(graph, model, scores)
    graph.output("scores", scores, np.float64, forest.n_outputs)
    if with_leaves:
        graph.output("leaves", onnx_trees.leaves(graph, features, forest), np.int64, forest.n_trees)
    return graph.model()
