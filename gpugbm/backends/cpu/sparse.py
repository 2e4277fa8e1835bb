"""Histograms of sparse rows on the CPU. Only stored cells are added; zero bins get the rest."""

from gpugbm.backends.cpu.histogram import LINE
from gpugbm.compiler.arguments import Array
from gpugbm.compiler.primitives import LANES, add_pair, broadcast, load_pairs, prefetch
from gpugbm.maths.fixed_point import Scales, Sums, entry_row, entry_units
from gpugbm.tables.bins import SparseBins

LOOKAHEAD = 8


def _fill_zero_bins(bins: SparseBins, group_starts: Array, total: Sums, out: Array) -> None:
    for group in range(len(group_starts) - 1):
        gradients, hessians = broadcast(total.gradient), broadcast(total.hessian)
        for line in range(group_starts[group], group_starts[group + 1]):
            stored = load_pairs(out[line * LINE : len(out)])
            gradients, hessians = gradients - stored[0], hessians - stored[1]
        for lane in range(min(LANES, len(bins.zero_bins) - group * LANES)):
            line = group_starts[group] + bins.zero_bins[group * LANES + lane]
            add_pair(out, line * LINE + 2 * lane, gradients[lane], hessians[lane])


def add_sparse_rows(
    bins: SparseBins,
    group_starts: Array,
    entries: Array,
    derivatives: Array,
    scales: Scales,
    out: Array,
) -> None:
    """Add some rows to a histogram that is all zero."""
    total, last = Sums(0, 0), len(entries) - 1
    for index in range(len(entries)):
        prefetch(bins.row_starts, entry_row(entries[min(index + 2 * LOOKAHEAD, last)]))
        coming = bins.row_starts[entry_row(entries[min(index + LOOKAHEAD, last)])]
        prefetch(bins.features, coming)
        prefetch(bins.bins, coming)
        row, units = entry_row(entries[index]), entry_units(entries[index], derivatives, scales)
        total = Sums(total.gradient + units.gradient, total.hessian + units.hessian)
        for position in range(bins.row_starts[row], bins.row_starts[row + 1]):
            feature = bins.features[position]
            line = group_starts[feature // LANES] + bins.bins[position]
            add_pair(out, line * LINE + 2 * (feature % LANES), units.gradient, units.hessian)
    _fill_zero_bins(bins, group_starts, total, out)
