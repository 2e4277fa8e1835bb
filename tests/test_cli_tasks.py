"""Ranking, survival, several targets, continued training and `cv` from the shell."""

from datetime import date, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gpugbm import GBMClassifier, GBMRanker, GBMRegressor, cv, load
from gpugbm.cli import datafile
from tests.test_cli_tables import as_text, column, refusal, reported, shell, write  # noqa: F401

# ruff: noqa: F811 (the fixtures are imported)

N_ROWS = 240
RANDOM = np.random.default_rng(0)
A, B, NOISE = RANDOM.normal(size=(3, N_ROWS)).round(3)
X = pa.table({"a": A, "b": B})
GRADE, QUERY = np.clip(np.round(1 + A + NOISE), 0, 4), np.repeat(np.arange(24), 10)
TIME, EVENT = np.exp(A + NOISE).round(3), RANDOM.random(N_ROWS) < 0.7
UPPER, Y = np.where(EVENT, 2 * TIME, np.inf), np.column_stack([A + NOISE, B - NOISE])
TRAIN = ["train", "data.csv", "--out=new.gbm", "--n-estimators=6"]
MORE = ["train", "data.csv", "--out=more.gbm", "--n-estimators=6", "--init-model=new.gbm"]

# The columns besides X, the options that name them, the parameters, and the same fit in Python.
CASES = {
    "lambdamart": (
        {"y": GRADE, "q": QUERY},
        ["--target=y", "--qid=q"],
        {"lambdarank_num_pair_per_sample": 4},
        (GBMRanker, GRADE, {"qid": QUERY}),
    ),
    "pairwise": (
        {"y": GRADE, "q": [f"q{one}" for one in QUERY]},
        ["--target=y", "--qid=q"],
        {"objective": "pairwise"},
        (GBMRanker, GRADE, {"qid": [f"q{one}" for one in QUERY]}),
    ),
    "cox": (
        {"y": TIME, "died": np.where(EVENT, "Yes", "no")},
        ["--target=y", "--event=died"],
        {"objective": "cox"},
        (GBMRegressor, np.column_stack([TIME, EVENT]), {}),
    ),
    "aft": (
        {"y": TIME, "by": pa.array(UPPER, mask=~EVENT & (A > 0))},
        ["--target=y", "--upper=by"],
        {"objective": "aft", "aft_loss_distribution": "logistic"},
        (GBMRegressor, np.column_stack([TIME, UPPER]), {}),
    ),
    "targets": (
        {"y, net": Y[:, 0], "z": Y[:, 1]},
        ["--target=y, net", "--target=Z"],
        {"multi_strategy": "multi_output_tree"},
        (GBMRegressor, Y, {}),
    ),
    "labels": (
        {"y": Y[:, 0] > 0, "z": (Y[:, 1] > 0) * 1},
        ["--target=y,z"],
        {"max_leaves": 4, "min_samples_leaf": 5},
        (GBMClassifier, Y > 0, {}),
    ),
}
HEADERS = {
    "cox": "hazard_ratio",
    "aft": "predicted_time",
    "targets": '"prediction_y, net",prediction_z',
    "labels": "prediction_y,prediction_z",
}
SCORES = {"cox": "concordance", "aft": "concordance", "targets": "r2", "labels": "error"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_with(**columns):
    table = pa.table(X.to_pydict() | columns)
    pq.write_table(table, "data.parquet")
    return write(as_text(table))


def prepared(case, rounds=6):
    """Writes the file. Gives the options of roles, those of parameters, and Python's arguments."""
    columns, roles, parameters, (kind, y, labels) = CASES[case]
    write_with(**columns)
    options = [f"--{name.replace('_', '-')}={value}" for name, value in parameters.items()]
    return roles, options, kind(n_estimators=rounds, **parameters), y, labels


def parsed(text):
    return np.array([line.split(",") for line in text.splitlines()[1:]], float).squeeze()


@pytest.mark.parametrize("case", CASES)
def test_the_commands_agree_with_python(case, shell, monkeypatch):
    monkeypatch.setattr(datafile, "MOST_BATCH_ROWS", 75)
    roles, options, model, y, labels = prepared(case)
    model.fit(X, y, **labels).save("python.gbm")
    score = (model.predict(X) != y).mean() if case == "labels" else model.score(X, y, **labels)
    for name in ("data.csv", "data.parquet"):
        assert "Held-out score" in shell("train", name, *TRAIN[2:], *roles, *options)
        assert load("new.gbm").forest_ == model.forest_
        printed = shell("predict", "new.gbm", name)
        assert printed.splitlines()[0] == HEADERS.get(case, "prediction")
        assert (parsed(printed) == model.predict(X)).all()
        assert (parsed(shell("predict", "python.gbm", name)) == model.predict(X)).all()
        printed = shell("evaluate", "new.gbm", name)
        assert reported(printed, SCORES.get(case, "ndcg@10")) == pytest.approx(score, 1e-5)
        assert shell("evaluate", "python.gbm", name, *roles) == printed


@pytest.mark.parametrize("case", CASES)
def test_continuing_equals_one_longer_fit(case, shell):
    roles, options, model, y, labels = prepared(case, rounds=12)
    shell(*TRAIN, *roles, *options)
    for repeated in ([], [*roles, *options]):
        assert "| metric" not in shell(*MORE, *repeated)
        assert load("more.gbm").forest_ == model.fit(X, y, **labels).forest_


@pytest.mark.parametrize("case", ["lambdamart", "cox", "labels"])
def test_cv_agrees_with_python(case, shell):
    roles, options, model, y, labels = prepared(case)
    printed = shell("cv", "data.csv", "--folds=3", "--n-estimators=6", *roles, *options)
    scores, best, mean = cv(model, X, y, folds=3, **labels)
    ((name, values),) = scores.items()
    assert f"Best round: {best + 1} of 6" in printed and f"{values[best].std():.6g}" in printed
    assert reported(printed, name) == pytest.approx(mean, 1e-5)


@pytest.mark.parametrize("case", ["lambdamart", "aft", "targets"])
def test_a_default_fit_has_a_held_out_score(case, shell):
    roles, options, *_ = prepared(case)
    printed = shell(*TRAIN[:-1], *roles, *options, "--learning-rate=0.5")
    assert "also chose the settings" in printed
    assert reported(printed, SCORES.get(case, "ndcg@10")) > 0.2


def test_whole_queries_are_held_out(shell):
    roles, options, model, *_ = prepared("lambdamart")
    printed = shell(*TRAIN, *roles, *options, "--holdout=last", "--validation-fraction=0.25")
    model.fit(X[:180], GRADE[:180], qid=QUERY[:180])
    expected = model.score(X[180:], GRADE[180:], QUERY[180:])
    assert reported(printed, "ndcg@10") == pytest.approx(expected, 1e-5)
    assert "on 20 rows" in shell(*TRAIN, *roles)


def test_each_label_has_a_probability(shell):
    roles, *_ = prepared("labels")
    shell(*TRAIN, *roles)
    printed, model = shell("predict", "new.gbm", "data.csv", "--probabilities"), load("new.gbm")
    assert printed.startswith("prediction_y,prediction_z,probability_y,probability_z\n")
    assert (parsed(printed) == np.hstack([model.predict(X), model.predict_proba(X)])).all()


def test_continuing_reads_the_file_as_the_model_did(shell):
    rows = np.arange(1500)
    a, noise = np.random.default_rng(0).normal(size=(2, len(rows)))
    columns = {
        "a": a,
        "town": [f"t{row % 300}" if row % 7 else " " for row in rows],
        "code": np.array(["007", "7", "10"])[np.digitize(noise, [-0.5, 0.5])],
        "floor": rows % 4,
        "day": [f"{date(2024, 1, 1) + timedelta(int(row)):%d/%m/%Y}" for row in rows],
        "w": rows % 3,
        "id": rows,
        "y": np.array(["x", "y", "z"])[np.digitize(a + noise, [-0.5, 0.5])],
    }
    write(as_text(table := pa.table(columns)))
    options = ["--target=y", "--weight=w", "--ignore=id", "--categorical-features=floor"]
    shell(*TRAIN, *options, "--subsample=0.8", "--n-estimators=12", "--out=long.gbm")
    shell(*TRAIN, *options, "--subsample=0.8")
    shell(*MORE)
    assert load("new.gbm").schema_.target_features()
    assert load("more.gbm").forest_ == load("long.gbm").forest_

    # Alone, these rows would give numbers for codes, dates in doubt and one class.
    write(as_text(table[:12].filter((columns["code"][:12] != "007") & (columns["y"][:12] == "y"))))
    shell(*MORE)
    assert load("more.gbm").file_settings_ == load("new.gbm").file_settings_


def test_a_custom_objective_predicts_but_does_not_continue(shell, refusal):
    model = GBMRegressor(objective=lambda y, score: (score - y, 1.0), n_estimators=6).fit(X, TIME)
    model.save("new.gbm")
    write_with(y=TIME)
    assert column(shell("predict", "new.gbm", "data.csv")) == list(model.predict(X))
    printed = shell("evaluate", "new.gbm", "data.csv", "--target=y")
    assert reported(printed, "r2") == pytest.approx(model.score(X, TIME), 1e-5)
    assert "--init-model" in refusal(*MORE, "--target=y")


def test_a_target_saved_as_one_name_is_understood(shell):
    model = GBMRegressor(n_estimators=6).fit(X, TIME)
    model.file_settings_ = {"target": "y, net", "offset": None}
    model.save("new.gbm")
    write_with(**{"y, net": TIME})
    assert "240 rows" in shell("evaluate", "new.gbm", "data.csv")
    assert "240 rows" in shell(*MORE)


def test_a_row_that_lacks_a_target_is_left_out(shell):
    write_with(y=Y[:, 0], z=pa.array(Y[:, 1], mask=A > 1))
    shell(*TRAIN, "--target=y,z")
    assert (
        load("new.gbm").forest_
        == GBMRegressor(n_estimators=6).fit(X.filter(A <= 1), Y[A <= 1]).forest_
    )


def with_third(values, third):
    return [third if row == 2 else str(one) for row, one in enumerate(values)]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--objective=custom", "--objective"),
        ("--task=ranking", "--qid"),
        ("--qid=q --objective=poisson", "--qid"),
        ("--qid=q --target=late", "--target"),
        ("--qid=q --eval-metric=rmse", "--eval-metric"),
        ("--qid=gap", "'gap' has no value in data row 3"),
        ("--lambdarank-num-pair-per-sample=3", "--lambdarank-num-pair-per-sample"),
        ("--objective=cox --aft-loss-distribution=normal", "aft_loss_distribution"),
        ("--sampling-method=gradient_based", "subsample"),
        ("--event=died", "--event"),
        ("--objective=aft --event=died --upper=late", "--upper"),
        ("--objective=cox --event=died", "'died' has 'maybe' in data row 3"),
        ("--objective=aft --upper=early", "'early' has -1.0 in data row 3"),
        ("--objective=cox --upper=late", "'late' has 99.0 in data row 3"),
        ("--objective=poisson --target=early", "'early' has -1.0 in data row 3"),
        ("--objective=normal --target=late", "--objective normal takes one column"),
        ("--task=classification --target=late", "must be 0 or 1"),
    ],
)
def test_a_wrong_combination_or_value_is_named(arguments, cause, refusal):
    write_with(
        y=GRADE + 1,
        q=QUERY,
        gap=with_third(QUERY, ""),
        died=with_third(EVENT, "maybe"),
        early=with_third(GRADE + 1, "-1"),
        late=with_third(GRADE + 1, "99"),
    )
    assert cause in refusal(*TRAIN, "--target=y", *arguments.split())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([*MORE, "--objective=huber"], "--objective"),
        ([*MORE, "--task=classification"], "--task"),
        ([*MORE, "--n-estimators=auto"], "--n-estimators"),
        ([*MORE, "--target=y,z"], "--target"),
        ([*MORE, "--ignore=a"], "--ignore"),
        ([*MORE, "--categorical-features=a"], "--categorical-features"),
        ([*MORE, "--out=new.gbm"], "overwritten"),
        (["evaluate", "new.gbm", "data.csv", "--qid=z"], "--qid"),
        (["evaluate", "new.gbm", "data.csv", "--target=y,z"], "--target"),
        (["cv", "data.csv", "--target=y"], "--n-estimators"),
        (["cv", "data.csv", "--n-estimators=6"], "--target"),
    ],
)
def test_options_that_do_not_suit_a_model_or_cv_are_named(arguments, cause, shell, refusal):
    write_with(y=TIME, z=GRADE)
    shell(*TRAIN, "--target=y", "--ignore=z")
    assert cause in refusal(*arguments)
