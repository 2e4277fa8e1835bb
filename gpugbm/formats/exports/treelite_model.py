"""A model for Treelite, which reads one matrix of numbers: a column for each of the user's."""

import json
from typing import Any, NamedTuple

import numpy as np
import treelite
from treelite.model_builder import Metadata, ModelBuilder, PostProcessorFunc, TreeAnnotation

from gpugbm.forest import LEAF, Forest
from gpugbm.formats.exports.portable import Link, Portable, goes_right, level_numbers
from gpugbm.objectives.objective import QUERIES
from gpugbm.tables.columns import DATES, TEXT, ZONED_DATES
from gpugbm.tables.encodings import Categories
from gpugbm.tables.schema import Schema

_POSTPROCESSORS = {
    Link.IDENTITY: "identity",
    Link.EXP: "exponential",
    Link.SIGMOID: "sigmoid",
    Link.SOFTMAX: "softmax",
}
_CATEGORY_LIMIT = 2**24  # some runtimes hold a category in a float32


class _Feature(NamedTuple):
    column: int
    values: np.ndarray | None = None  # of a categorical feature, for each code
    categories: np.ndarray = np.empty(0)  # what Treelite is given for each level


def _features(schema: Schema) -> tuple[list[_Feature], dict[str, list[str]]]:
    """Also the levels of each column that is given as positions among them."""
    features, listed = [], {}
    for column in range(schema.n_columns):
        encoding, name = schema.encodings.get(column), (schema.names or range(column + 1))[column]
        if isinstance(encoding, Categories):
            numbers = np.array([-1] if encoding.kind == TEXT else level_numbers(encoding))
            if not (
                (numbers >= 0) & (numbers < _CATEGORY_LIMIT) & (numbers.round() == numbers)
            ).all():
                numbers, listed[str(name)] = np.arange(len(encoding.levels)), encoding.levels
            tables = encoding.features(np.arange(len(numbers) + 1))
            features += [_Feature(column, table, numbers.astype(int)) for table in tables]
        elif encoding and encoding.kind in (DATES, ZONED_DATES):
            raise ValueError(
                f"column {name!r} holds dates, which Treelite cannot read: train on numbers made "
                "from them, or export to ONNX"
            )
        else:
            features.append(_Feature(column))
    return features, listed


def _builder(model: Portable, postprocessor: str, attributes: dict[str, Any]) -> ModelBuilder:
    forest, multiclass = model.forest, model.link == Link.SOFTMAX
    n_targets, n_classes = (1, forest.n_outputs) if multiclass else (forest.n_outputs, 1)
    if model.classes is None:
        task = "kLearningToRank" if model.objective.labels == QUERIES else "kRegressor"
    else:
        task = "kMultiClf" if multiclass else "kBinaryClf"
    trees = range(forest.n_trees)
    outputs = [tree % forest.n_outputs if forest.width == 1 else -1 for tree in trees]  # -1 is all
    zeros = [0] * forest.n_trees
    return ModelBuilder(
        threshold_type="float64",
        leaf_output_type="float64",
        metadata=Metadata(
            num_feature=model.schema.n_columns,
            task_type=task,
            average_tree_output=False,
            num_target=n_targets,
            num_class=[n_classes] * n_targets,
            leaf_vector_shape=(1, forest.width) if multiclass else (forest.width, 1),
        ),
        tree_annotation=TreeAnnotation(
            num_tree=forest.n_trees,
            target_id=zeros if multiclass else outputs,
            class_id=outputs if multiclass else zeros,
        ),
        postprocessor=PostProcessorFunc(postprocessor),
        base_scores=forest.base_scores.tolist(),
        attributes=attributes,
    )


def _add_split(builder: ModelBuilder, forest: Forest, node: int, feature: _Feature) -> None:
    left = int(forest.left[node])
    children = {"left_child_key": left, "right_child_key": left + 1}
    if feature.values is None:
        builder.numerical_test(
            feature_id=feature.column,
            threshold=forest.threshold[node],
            default_left=bool(forest.missing_left[node]),
            opname="<=",
            **children,
        )
    else:  # listing those that part from missing values sends unseen ones along with them
        right = goes_right(forest, node, feature.values)
        builder.categorical_test(
            feature_id=feature.column,
            default_left=not right[0],
            category_list=np.sort(feature.categories[right[1:] != right[0]]).tolist(),
            category_list_right_child=not right[0],
            **children,
        )
    builder.gain(forest.gain[node])


def treelite_model(model: Portable, raw: bool) -> treelite.Model:
    if (postprocessor := _POSTPROCESSORS.get(Link.IDENTITY if raw else model.link)) is None:
        raise ValueError(
            f'Treelite cannot turn the scores of objective="{model.objective.name}" into its '
            "predictions: export raw scores (raw=True, or --raw), or export to ONNX"
        )
    forest, (features, listed) = model.forest, _features(model.schema)
    classes = None if model.classes is None else model.classes.tolist()
    about = {"columns": model.schema.names, "categories": listed, "classes": classes}
    builder = _builder(model, postprocessor, json.loads(json.dumps(about, default=str)))
    for start, stop in zip(forest.tree_starts[:-1], forest.tree_starts[1:], strict=True):
        builder.start_tree()
        for node in range(start, stop):
            builder.start_node(int(node - start))
            if forest.left[node] == LEAF:
                builder.leaf(forest.value[node].tolist())
            else:
                _add_split(builder, forest, node, features[forest.feature[node]])
            builder.sum_hess(forest.cover[node])
            builder.end_node()
        builder.end_tree()
    return builder.commit()
