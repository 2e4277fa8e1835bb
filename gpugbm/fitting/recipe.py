"""The default fit."""

from gpugbm.backends.protocol import Dataset
from gpugbm.fitting.folds import N_FOLDS, Rows
from gpugbm.fitting.outcome import Outcome, describe
from gpugbm.fitting.runs import Problem, held_out_rows, run
from gpugbm.forest import blend
from gpugbm.params import Parameters, resolved

TYPICAL_ROUNDS = 3000


def member_count(rows: Rows, n_columns: int, n_classes: int) -> int:
    return N_FOLDS if rows.n_rows < 100_000 and not rows.in_time_order else 1


def follow_recipe(problem: Problem, data: Dataset, parameters: Parameters) -> Outcome:
    settings = resolved(parameters, n_estimators=300)
    if data.folds is not None and len(held_out_rows(problem.backend, data)) < 10:
        result = run(problem, data._replace(folds=None, n_members=1), settings, None)
        return Outcome(result.forest, result.history, [describe(settings, result, 1.0)], None)
    result = run(problem, data, settings, parameters.early_stopping_rounds or 20)
    forest = blend([result.forest], [1.0], result.forest.n_outputs // data.n_members)
    recipe = [describe(settings, result, 1.0, data.n_members)]
    return Outcome(forest, result.history, recipe, result.judged)
