"""A round's gradients, from floats to the entries that trees are grown from."""

from typing import Any, NamedTuple

from gpugbm.backends.shards import ELSEWHERE
from gpugbm.compiler.arguments import Array
from gpugbm.compiler.primitives import atomic_add, float_bits, select
from gpugbm.maths.elementary import MAGNITUDE_BITS, clamp, exponent_above, power_of_two
from gpugbm.maths.fixed_point import (
    DERIVATIVE_LIMIT,
    LIMB_BITS,
    OCTAVES,
    Derivatives,
    Scales,
    Unrounded,
    fine_units,
    is_idle,
    make_entry,
    row_number,
    search_shift,
    search_units,
    shift_to_fit,
)
from gpugbm.maths.hashing import random_bits, random_share
from gpugbm.objectives.objective import Place, Summary

OCTAVE_SAMPLE_ROWS = 1024


class Examples(NamedTuple):
    scores: Array  # (members * outputs, rows)
    targets: Array  # (columns, rows)
    weights: Array  # (rows,), or empty if all are 1
    folds: Array  # (rows,), or empty if no row is held out
    constants: Array  # the objective's, with a row for each separate target
    n_outputs: int  # of one member
    subsample: float
    seed: int
    rounds: Array  # (members * outputs,): how many are done; on the device, for replays to see
    numbers: Array  # `Shard.numbers`


class Gradients(NamedTuple):
    """Of the outputs in one `Trainer.turns`. Each member's count as outputs of their own."""

    derivatives: Array  # Derivatives, (outputs, rows)
    peaks: Array  # (outputs, 2): the bits of the largest |gradient| and hessian
    scales: Array  # Scales, (outputs,)
    entries: Array  # (2, outputs, rows): the nodes at depth d are stretches of buffer d % 2
    cursors: Array  # (outputs, 2): those of `Backend.drop_idle`. A root ends at the first.
    numbers: Array  # `Shard.numbers`
    first_output: Array  # (1,)

    def unrounded(self, output: int) -> Unrounded:
        return Unrounded(self.derivatives[output], self.numbers, self.scales[output])


class Settings(NamedTuple):
    reg_lambda: float
    reg_alpha: float
    longest_step: float
    min_child_weight: float
    learning_rate: float
    seed: int
    fine_bits: int
    is_coarse: int  # 1 on large data
    useful_shift: int
    drops_idle: int
    first_round: int  # above 0 when a model is continued


def sampling_salt(examples: Examples, member: int) -> int:
    n_done = examples.rounds[len(examples.rounds) - 1]  # earlier turns have counted this one
    return random_bits(random_bits(~examples.seed, n_done), member)


def row_weight(examples: Examples, member: int, salt: int, row: int) -> float:
    """0 for a row that the member holds out, or leaves out of this round."""
    weight = examples.weights[row] if len(examples.weights) else 1.0
    if len(examples.folds):
        weight = select(examples.folds[row] == member, 0.0, weight)
    if examples.subsample < 1.0:
        drawn = random_share(salt, row_number(examples.numbers, row))
        weight = select(drawn < examples.subsample, weight, 0.0)
    return weight


def target_column(examples: Examples, output: int) -> int:
    """Of one of a member's outputs."""
    return output if len(examples.constants) > 1 else 0


def derivatives_at(
    derivatives: Any,
    examples: Examples,
    output: int,
    row: int,
    score: float,
    summary: Summary,
    given: Derivatives,
) -> Derivatives:
    """An objective sees each of several targets as if it were the only one."""
    column = target_column(examples, output)
    place = Place(row, output - column, summary, examples.constants[column], given)
    return derivatives(score, examples.targets[column, row], place)


def survey_output(output: int, draw: int, survey: Any, examples: Examples) -> None:
    column = target_column(examples, output)
    scores = examples.scores[column : len(examples.scores)]
    survey(output - column, draw, scores, examples.targets[column], examples.constants[column])


def weighted(plain: Derivatives, weight: float) -> Derivatives:
    gradient, hessian = plain.gradient * weight, plain.hessian * weight
    return Derivatives(clamp(gradient, DERIVATIVE_LIMIT), clamp(hessian, DERIVATIVE_LIMIT))


def magnitude(value: float) -> int:
    """Bits that compare as absolute values do."""
    return float_bits(value) & MAGNITUDE_BITS


def count_octaves(
    output: int, draw: int, gradients: Gradients, places: Array, octaves: Array
) -> None:
    """Count how far below its peak each derivative of one sampled row lies."""
    if places[draw] == ELSEWHERE:
        return
    row = gradients.derivatives[output, places[draw]]
    for part in range(2):
        bits = magnitude(row.hessian if part else row.gradient)
        octave = exponent_above(gradients.peaks[output, part]) - exponent_above(bits)
        if bits != 0 and octave < OCTAVES:
            atomic_add(octaves[output, part], octave, 1)


def _search_shift(peak: int, octaves: Array, settings: Settings) -> int:
    if not settings.is_coarse:
        return shift_to_fit(peak, settings.fine_bits)
    shift = search_shift(peak, octaves, settings.fine_bits, settings.useful_shift)
    for octave in range(OCTAVES):
        octaves[octave] = 0
    return shift


def choose_scales(
    _: int, output: int, gradients: Gradients, octaves: Array, rounds: Array, settings: Settings
) -> None:
    """Set an output's scales, and reset its counters."""
    n_rows, number = gradients.derivatives.shape[1], gradients.first_output[0] + output
    peaks = gradients.peaks[output]
    gradient_shift = _search_shift(peaks[0], octaves[output, 0], settings)
    hessian_shift = _search_shift(peaks[1], octaves[output, 1], settings)
    bits = max(gradient_shift + exponent_above(peaks[0]), hessian_shift + exponent_above(peaks[1]))
    hessian_scale = power_of_two(hessian_shift)
    min_hessian = settings.min_child_weight * hessian_scale
    gradients.scales[output] = Scales(
        power_of_two(gradient_shift),
        hessian_scale,
        power_of_two(shift_to_fit(peaks[0], settings.fine_bits)),
        power_of_two(shift_to_fit(peaks[1], settings.fine_bits)),
        settings.reg_lambda * hessian_scale,
        min_hessian if min_hessian > 1.0 else 1.0,
        1.0 if settings.is_coarse else 0.0,
        random_bits(random_bits(settings.seed, rounds[number]), number),
        max((bits + LIMB_BITS - 1) // LIMB_BITS, 1),
    )
    peaks[0] = peaks[1] = 0
    gradients.cursors[output, 0] = 0 if settings.drops_idle else n_rows
    gradients.cursors[output, 1] = n_rows
    rounds[number] += 1


def write_entry(output: int, row: int, gradients: Gradients, buffer: int) -> None:
    units = search_units(gradients.unrounded(output), row)
    gradients.entries[buffer, output, row] = make_entry(row, units)


def write_fine_entry(output: int, row: int, gradients: Gradients, buffer: int) -> None:
    """The same on small data, where there is no dither to work out."""
    units = fine_units(gradients.derivatives[output, row], gradients.scales[output])
    gradients.entries[buffer, output, row] = make_entry(row, units)


class IdleLast(NamedTuple):
    """Routes entries for `Backend.drop_idle`."""

    unused: int

    def side(self, entry: int) -> int:
        return int(is_idle(entry))

    def look_ahead(self, entry: int) -> None:
        """An entry's own bits decide."""
