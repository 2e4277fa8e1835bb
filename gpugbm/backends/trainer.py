"""The state of a fit on its device, and the three steps of a round."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from gpugbm.backends.derivation import (
    derivative_steps,
    empty_gradients,
    fixed_point_steps,
    make_examples,
)
from gpugbm.backends.gradients import Examples, Gradients, Settings
from gpugbm.backends.growth import (
    counts_rows,
    growth_steps,
    leaf_sum_steps,
    leaf_width,
    output_directions,
    turn_size,
)
from gpugbm.backends.history import History
from gpugbm.backends.leaf_values import leaf_value_steps
from gpugbm.backends.monotone import Span, make_monotone
from gpugbm.backends.protocol import Backend, Binned, Step, in_order, own_labels
from gpugbm.backends.replay import replayed_rounds
from gpugbm.backends.sampling import sampling_steps
from gpugbm.backends.scores import adding_step, first_scores, scoring_steps
from gpugbm.backends.sketch import sketch_steps
from gpugbm.backends.trees import (
    Trees,
    finish_node,
    finish_vector,
)
from gpugbm.compiler.arguments import Records
from gpugbm.forest import Forest, joined
from gpugbm.maths.fixed_point import SMALL_DATA_ROWS, fine_bits
from gpugbm.objectives.objective import Objective
from gpugbm.params import Parameters
from gpugbm.tables.constraints import Constraints


def _settings(
    data: Binned, objective: Objective, parameters: Parameters, n_replayed: int
) -> Settings:
    least_rows = 0 if counts_rows(parameters, objective, data) else parameters.min_samples_leaf
    return Settings(
        float(parameters.reg_lambda),
        float(parameters.reg_alpha),
        float(parameters.max_delta_step or objective.longest_step),
        float(max(parameters.min_child_weight, least_rows if least_rows > 1 else 0)),
        float(parameters.learning_rate),
        data.seed,
        fine_bits(data.shard.n_rows),
        int(data.shard.n_rows > SMALL_DATA_ROWS),
        objective.useful_shift,
        drops_idle=int(data.folds is not None or parameters.subsample < 1),
        first_round=n_replayed + (0 if data.progress is None else data.progress.n_rounds),
    )


class Trainer:
    """Allocates and binds everything once, so that a turn only replays its steps.

    With vector leaves, trees are grown on a sketch of the gradients, and then valued for each
    output. Otherwise the sketch is the gradients themselves, and the valued trees the grown ones.
    """

    def __init__(
        self,
        backend: Backend,
        data: Binned,
        objective: Objective,
        parameters: Parameters,
        base_scores: list[float],
        done: Forest | None = None,
    ) -> None:
        """`done` has this very run's first rounds, from a checkpoint. `replay` takes them in."""
        self._done, self.n_replayed = done, done.n_rounds if done else 0
        self._backend, self._data, self._objective = backend, data, objective
        self._base_scores = base_scores
        self._settings = _settings(data, objective, parameters, self.n_replayed)
        self._width = width = leaf_width(parameters, objective, len(base_scores))
        own = own_labels(data.shard, data)
        self.scores = first_scores(backend, objective, base_scores, own, data.n_members)
        self.watched_scores = [
            first_scores(backend, objective, base_scores, own_labels(shard, labels))
            for _, labels, shard in data.watched
        ]
        share = float(parameters.subsample) if parameters.sampling_method == "uniform" else 1.0
        examples = make_examples(backend, data, objective, self.scores, share)
        size = turn_size(backend, data, objective, len(base_scores))
        size = size if width == 1 else len(self.scores)
        gradients = sketch = empty_gradients(backend, size, data.shard, grown_on=width == 1)
        self._first_output, self._turn_size = gradients.first_output, size
        self._rounds = examples.rounds  # of each tree
        if width > 1:
            sketch = empty_gradients(backend, data.n_members, data.shard, grown_on=True)
            self._rounds = backend.xp.zeros(data.n_members, np.int64)
        deriving = self._deriving(parameters, examples, gradients, sketch)
        grown, valued, growing = self._growing(parameters, gradients, sketch)
        self._history = History(
            backend, data.features, len(self._rounds), grown.nodes.shape[1], width
        )
        self._resume(examples)

        self.compute_gradients = backend.chain(deriving)
        self.grow_trees = backend.chain([*growing, *self._valuing(examples, gradients, valued)])
        self.add_shrunk_trees = backend.chain(self._adding(sketch, grown, valued))

    def turns(self) -> Iterator[None]:
        """A round takes its outputs a few at a time. All see the scores that it started with."""
        for first in range(0, len(self.scores), self._turn_size):
            if self._turn_size < len(self.scores):
                self._first_output[0] = first
            yield

    def _resume(self, examples: Examples) -> None:
        if (progress := self._data.progress) is not None:
            self.scores.reshape(self._data.n_members, *progress.scores.shape)[...] = progress.scores
            self.watched_scores = [scores.copy() for scores in progress.watched_scores]
        examples.rounds[...] = self._rounds[...] = self._settings.first_round

    def replay(self) -> Iterator["Trainer"]:
        if self._done is not None:
            bins = self._data.bins, *(one.bins for one in self._data.watched)
            rows = list(zip(bins, (self.scores, *self.watched_scores), strict=True))
            for _ in replayed_rounds(self._backend, self._done, self._data.features, rows):
                yield self

    def _deriving(
        self, parameters: Parameters, examples: Examples, gradients: Gradients, sketch: Gradients
    ) -> list[Step]:
        backend, settings, share = self._backend, self._settings, float(parameters.subsample)
        shard, rounds = self._data.shard, self._rounds
        steps = derivative_steps(backend, self._data, self._objective, examples, gradients)
        if self._width > 1:
            in_order(steps)()
            gradients.peaks.fill(0)
            steps += sketch_steps(
                backend, shard, self._objective, examples, gradients, sketch, rounds
            )
            steps += fixed_point_steps(
                backend, shard, gradients, examples.rounds, settings, grown_on=False
            )
        if share < examples.subsample:
            steps += sampling_steps(backend, shard, sketch, share, settings.seed, rounds)
        return steps + fixed_point_steps(backend, shard, sketch, rounds, settings, grown_on=True)

    def _growing(
        self, parameters: Parameters, gradients: Gradients, sketch: Gradients
    ) -> tuple[Trees, Trees, list[Step]]:
        backend, data, n_outputs = self._backend, self._data, len(self.scores)
        if self._width > 1:  # what bounds a value waits until the outputs are valued
            data = data._replace(constraints=Constraints(None, data.constraints.memberships))
            parameters = replace(parameters, reg_alpha=0.0, max_delta_step=0.0)
        grown, steps = growth_steps(backend, data, self._objective, parameters, sketch)
        if self._width == 1:
            return grown, grown, steps
        capacity = grown.nodes.shape[1]
        valued = grown._replace(
            amounts=backend.xp.empty((n_outputs, capacity), np.float64),
            sums=backend.xp.zeros((n_outputs, 2 * capacity), np.int64),
            width=self._width,
        )
        return grown, valued, steps + leaf_sum_steps(backend, data, gradients, valued)

    def _valuing(self, examples: Examples, gradients: Gradients, trees: Trees) -> list[Step]:
        backend, objective, n_outputs = self._backend, self._objective, len(self.scores)
        rows = self._data.shard, examples, gradients
        steps = leaf_value_steps(backend, objective, *rows, trees, self._settings)
        if self._data.constraints.directions is not None:
            directions = output_directions(backend, self._data, objective, n_outputs)
            spans = Records.empty(backend.xp, Span, *trees.amounts.shape)
            arguments = trees, gradients.scales, directions, spans
            steps.append(backend.each_alone(make_monotone, n_outputs, *arguments))
        return steps

    def _adding(self, sketch: Gradients, grown: Trees, valued: Trees) -> list[Step]:
        each, history, timing = self._backend.each, self._history, (self._settings, self._rounds)
        batch = history.batch, history.batch_sizes
        steps = [each(finish_node, grown.amounts.shape, grown, sketch.scales, *timing, *batch)]
        if self._width > 1:
            steps.append(
                each(finish_vector, valued.amounts.shape, valued, *timing, history.vectors)
            )
        steps.append(adding_step(self._backend, valued, self.scores))
        for (bins, *_), scores in zip(self._data.watched, self.watched_scores, strict=True):
            steps += scoring_steps(self._backend, valued, bins, self._data.features, scores)
        return [*steps, partial(history.count, len(grown.sizes))]

    def forest(self) -> Forest:
        """The rounds so far, and any that are yet to be replayed."""
        grown = self._history.forest(self._base_scores * self._data.n_members)
        return joined([one for one in (self._done, grown) if one is not None])
