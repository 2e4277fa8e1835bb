"""Bounds on the GPU memory that a fit takes, beyond its input.

What a fit cannot know beforehand, such as how many bins each column gets, lies between the two.
tests/test_device_memory.py holds both against the emulator's count.
"""

import math
from typing import NamedTuple

from gpugbm.backends.binning import SAMPLE_ROWS
from gpugbm.backends.growth import leaf_width
from gpugbm.backends.history import BATCH_BYTES, BATCH_ROUNDS
from gpugbm.backends.protocol import blocks_for
from gpugbm.devices.job import Job
from gpugbm.fitting import spread
from gpugbm.fitting.folds import N_FOLDS, Rows
from gpugbm.fitting.outcome import MOST_KEPT_SCORES
from gpugbm.fitting.plan import Loss, Plan, make_plan
from gpugbm.maths.splits import BYTE_BINS
from gpugbm.objectives import SQUARED_ERROR
from gpugbm.params import Parameters, RegressorParameters, is_auto
from gpugbm.tables.bins import UNSEEN_SLOTS, room_for
from gpugbm.tables.encodings import MOST_BLOCKS
from gpugbm.tables.sources import Source
from gpugbm.tables.statistics import MOST_CLASSES

WORD = 8
GROUP = 16  # rows of bins, and histograms, are padded to so many features

# Bytes for each row.
OUTPUT_BYTES = 24  # a score and its derivatives
TREE_BYTES = 16  # an entry, in two buffers
SKETCH_BYTES = 16
LABEL_BYTES = 32  # a weight, a group, a position and a fold, at most
SORTING_BYTES = 96  # to deal out folds, or to draw a curve
UNUSUAL_LOSS_BYTES = 96  # for each output, if the loss sorts rows or is the user's

HINT_BYTES = 3  # for each stored cell of a sparse table, and each row
KEY_BYTES = 48  # a sampled cell, with the last batch's and the sort's own copies
LEAST_NODE_BYTES, MOST_NODE_BYTES = 48, 160  # with queues, constraints and selections
FINISHED_NODE_BYTES = 32
ROUTE_BYTES = 32  # a node of a forest that predicts
HISTOGRAM_CELL_BYTES = 24  # two sums, a count, and its share of the best splits
LEAST_POOL_SLOTS = 4  # two siblings, on two levels
SMALL_ARRAYS_BYTES = 64 << 10
SMALL_OUTPUT_BYTES = 4 << 10

USUAL_LOSSES = "squared_error", "log_loss", "poisson", "gamma", "tweedie", "cross_entropy"


def _width(parameters: Parameters, job: Job) -> int:
    return leaf_width(parameters, SQUARED_ERROR._replace(n_targets=job.n_targets), job.n_outputs)


def _plan(parameters: Parameters, job: Job) -> Plan:
    """Of the cheapest fit of this size, which is the one with the most trials and members."""
    n_rows = max(round(job.n_rows * (job.kept_share or 1)), 1)
    source = Source(n_rows, max(job.cells // job.n_rows, 1), None, None, lambda index: None)
    rows = Rows(n_rows, None, None, parameters.holdout == "last", 0)
    loss = Loss(job.n_outputs, job.n_outputs // _width(parameters, job), False, 1.0)
    return make_plan(parameters, rows, source, loss)


def _bin_bytes(parameters: Parameters) -> int:
    return 1 if parameters.max_bin <= BYTE_BINS else 2


def _dense_bins(n_rows: int, n_features: int, bin_bytes: int) -> int:
    """By rows and by columns."""
    return n_rows * (blocks_for(n_features, GROUP) * GROUP + n_features) * bin_bytes


def _sparse_bins(n_rows: int, n_cells: int, bin_bytes: int) -> int:
    return n_rows * WORD + n_cells * (4 + bin_bytes)


def _row_state(n_outputs: int, width: int) -> int:
    """What one model keeps for each row."""
    trees = n_outputs * TREE_BYTES if width == 1 else TREE_BYTES + SKETCH_BYTES
    return n_outputs * OUTPUT_BYTES + trees


def _leaves(settings: Parameters, n_rows: int) -> int:
    """Room for so many is set aside for each tree. Under `max_leaves`, that is for its draft."""
    depth, limit = int(settings.max_depth) or n_rows, int(settings.max_leaves)
    leaves = min(2 ** min(depth, 31), max(n_rows // int(settings.min_samples_leaf), 1))
    return min(leaves, limit * min(depth, limit - 1) + 1) if limit else leaves


def least_bytes(parameters: Parameters, job: Job) -> int:
    """With less than this free, the fit cannot succeed."""
    n_rows, width = int(job.binned_rows * job.kept_share), _width(parameters, job)
    if job.stored_cells is None:
        bins = _dense_bins(n_rows, job.n_columns, _bin_bytes(parameters))
    else:
        bins = _sparse_bins(n_rows, int(job.stored_cells * job.kept_share), 1)
    # The default fit's depths depend on its plan, and so count for nothing here.
    n_leaves = 0
    if not is_auto(parameters.n_estimators):
        n_leaves = _leaves(_plan(parameters, job).trials[0], n_rows)
    trees = job.n_outputs // width * n_leaves * 2 * LEAST_NODE_BYTES
    model = n_rows * _row_state(job.n_outputs, width) + trees
    return (0 if job.has_bins else bins) + job.n_models * model


class _Ceiling(NamedTuple):
    """The most that each part of a fit takes."""

    parameters: Parameters
    job: Job
    plan: Plan
    is_resident: bool

    @property
    def width(self) -> int:
        return _width(self.parameters, self.job)

    @property
    def n_members(self) -> int:
        return max(self.plan.n_members, 1)

    @property
    def n_trees(self) -> int:
        return self.n_members * self.job.n_outputs // self.width

    @property
    def n_nodes(self) -> int:
        """Of a round."""
        return self.n_trees * 2 * max(_leaves(one, self.job.n_rows) for one in self.plan.trials)

    @property
    def derived_features(self) -> int:
        """A column of many levels has target statistics and blocks. One of dates has no more."""
        n_outputs = self.job.n_outputs
        statistics = min(n_outputs + 1, MOST_CLASSES + n_outputs.bit_length())
        return self.job.count_encoded() * (statistics + MOST_BLOCKS)

    @property
    def n_features(self) -> int:
        job = self.job
        if job.stored_cells is not None:
            return max(min(job.n_columns, job.stored_cells), 1)
        return job.n_columns - job.count_encoded() + self.derived_features

    @property
    def unusual_loss_bytes(self) -> int:
        return 0 if vars(self.parameters)["objective"] in USUAL_LOSSES else UNUSUAL_LOSS_BYTES

    def bins(self) -> int:
        job, size = self.job, _bin_bytes(self.parameters)
        n_rows = job.binned_rows + job.watched_rows
        if job.stored_cells is not None:
            n_cells = job.stored_cells + job.watched_cells
            return _sparse_bins(n_rows, n_cells, size) + HINT_BYTES * (n_rows + n_cells)
        copies = 1 + job.n_models if job.n_models > 1 and job.count_encoded() else 1  # by fold
        encoded = n_rows * self.derived_features * WORD * self.is_resident
        return copies * _dense_bins(n_rows, self.n_features, size) + encoded

    def labels(self) -> int:
        """With offsets, and with the scores of a model that is continued."""
        job = self.job
        words = 2 * job.n_targets + job.n_outputs * (1 + bool(job.earlier_nodes))
        return (job.n_rows + job.watched_rows) * (LABEL_BYTES + words * WORD)

    def preparation(self) -> int:
        """Staged chunks, and batches of more keys than the fewest, shrink to the room left."""
        job, n_features = self.job, self.n_features
        passes = job.n_rows * (SORTING_BYTES + 2 * WORD * job.n_outputs)
        earlier = job.earlier_nodes * (ROUTE_BYTES + WORD * self.width)
        if job.stored_cells is not None:
            return passes + earlier + bool(earlier) * 2 * WORD * job.cells
        unseen = UNSEEN_SLOTS * (WORD + 1) * (job.n_rows > SAMPLE_ROWS)
        edges = n_features * (3 * WORD * room_for(int(self.parameters.max_bin)) + unseen)
        keys = 2 * min(job.n_rows * n_features, SAMPLE_ROWS) * KEY_BYTES
        return earlier + max(passes, edges + keys)

    def model(self) -> int:
        """What is set aside before the histograms."""
        job = self.job
        per_row = _row_state(job.n_outputs, self.width) + job.n_outputs * self.unusual_loss_bytes
        if self.parameters.sampling_method != "uniform":
            per_row += job.n_outputs * SKETCH_BYTES
        memberships = WORD * blocks_for(len(self.parameters.interaction_constraints or ()), 64)
        small = SMALL_OUTPUT_BYTES + self.n_features * (2 * WORD + memberships)
        return (
            self.n_members * (job.binned_rows * per_row + job.n_outputs * small)
            + self.n_nodes * (MOST_NODE_BYTES + memberships)
            + job.watched_rows * job.n_outputs * 2 * WORD
        )

    def judging(self) -> int:
        """What is set aside after the histograms: finished trees, and metrics."""
        job, plan = self.job, self.plan
        held_share = 1 / job.n_models if job.n_models > 1 else plan.n_members * plan.holdout_share
        n_rows = math.ceil(held_share * job.n_rows) + job.watched_rows
        per_output = WORD * (len(plan.trials) + 6) + self.unusual_loss_bytes
        finished = self.n_nodes * (FINISHED_NODE_BYTES + WORD * self.width)
        batch = max(min(BATCH_ROUNDS * finished, BATCH_BYTES), finished)
        values = self.n_nodes * self.width * 4 * WORD
        return n_rows * (SORTING_BYTES + job.n_outputs * per_output) + batch + values

    def histogram(self) -> int:
        n_bins = min(int(self.parameters.max_bin), self.job.n_rows) + 1
        cells = blocks_for(self.n_features, GROUP) * GROUP * n_bins
        if self.job.stored_cells is not None:  # a feature has its values, zero and missing
            cells = min(cells, GROUP * n_bins + self.job.stored_cells + 4 * self.n_features)
        return cells * HISTOGRAM_CELL_BYTES

    def boosting(self) -> int:
        """A model's pool takes up to half of what is free, or what its widest levels can use."""
        least, widest = (n * self.histogram() for n in (LEAST_POOL_SLOTS, self.n_nodes // 2 + 2))
        judging, n_others = self.judging(), self.job.n_models - 1
        pools = n_others * widest + min(widest, least + judging)
        return self.job.n_models * (self.model() + judging) + pools

    def finishing(self) -> int:
        """The default fit measures its forest on watched rows, and calibrates a regressor."""
        job = self.job
        if not is_auto(self.parameters.n_estimators):
            return 0
        n_rounds = self.plan.refit_rounds + sum(one.n_estimators for one in self.plan.trials)
        forest = n_rounds * self.n_nodes // self.n_members * (ROUTE_BYTES + WORD * self.width)
        watched = (job.watched_cells + job.watched_rows * self.derived_features) * 2 * WORD
        replay = forest + watched if job.watched_rows else 0
        return self.judging() + replay + self.calibration()

    def calibration(self) -> int:
        job = self.job
        if not isinstance(self.parameters, RegressorParameters):
            return 0
        n_rows = max(min(job.n_rows, MOST_KEPT_SCORES // job.n_outputs), job.watched_rows)
        n_features = min(self.n_features, spread.MOST_FEATURES) + job.n_targets + 1
        per_row = N_FOLDS * _row_state(job.n_targets, 1) + SORTING_BYTES + 3 * WORD * n_features
        return n_rows * per_row + min(n_rows * n_features, 2 * SAMPLE_ROWS) * KEY_BYTES


def most_bytes(parameters: Parameters, job: Job, is_resident: bool) -> int:
    """With this much free, the fit succeeds. `is_resident` says that the table is on the GPU."""
    most = _Ceiling(parameters, job, _plan(parameters, job), is_resident)
    lasting = SMALL_ARRAYS_BYTES + most.labels() + (0 if job.has_bins else most.bins())
    return lasting + max(most.preparation(), most.boosting(), most.finishing())
