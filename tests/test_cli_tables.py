"""`gpugbm train`, `predict` and `evaluate`."""

import csv
import gzip
import io
import os
import subprocess
import sys
from dataclasses import fields
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from sklearn import metrics

from gpugbm import GBMClassifier, GBMRegressor, load
from gpugbm.cli import datafile
from gpugbm.cli.app import run
from gpugbm.params import ClassifierParameters, RankerParameters, RegressorParameters
from gpugbm.tables.columns import CODES

CHECKOUT = Path(__file__).resolve().parents[1]
N_ROWS = 120
TRAIN = ["train", "--target", "price", "--out", "new.gbm", "--n-estimators", "8"]


def houses():
    random = np.random.default_rng(0)
    city, code, days = (random.integers(count, size=N_ROWS) for count in (3, 3, 500))
    area, garden = random.normal(0, 2000, N_ROWS).round(2), random.random(N_ROWS) < 0.5
    return pa.table(
        {
            "id": [f"{row:03}" for row in range(N_ROWS)],
            "city": np.array(["Zürich", "NA", "Oslo, Norway"])[city],
            "code": np.array(["007", "7", "010"])[code],
            "area": pa.array(area, mask=np.arange(N_ROWS) % 17 == 5),
            "sold on": [date(2023, 1, 1) + timedelta(int(count)) for count in days],
            "garden": garden,
            "price": (area / 20 + 90 * city + 200 * (code == 0) + days / 2 + 150 * garden).round(2),
        }
    )


HOUSES = houses()
FEATURES, PRICES = HOUSES.drop_columns("price"), HOUSES["price"].to_numpy()


def as_text(table=HOUSES, spell=None, **dialect):
    """`spell` maps a type to the way that its values are written."""
    text = io.StringIO()
    writer = csv.writer(text, **{"lineterminator": "\n"} | dialect)
    writer.writerow(table.column_names)
    for row in table.to_pylist():
        writer.writerow((spell or {}).get(type(one), lambda one: one)(one) for one in row.values())
    return text.getvalue()


CLEAN = as_text()
HEADER, BODY = CLEAN.split("\n", 1)
DECIMAL_COMMAS = as_text(spell={float: lambda x: str(x).replace(".", ",")}, delimiter=";")


def euros(amount):
    return f"{amount:,}\xa0€".translate(str.maketrans(",.", ".,"))


def write(content, name="data.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def with_column(name, values):
    return as_text(FEATURES.append_column(name, pa.array(values)))


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    """Each test starts in a folder with the clean table and a model fitted to it in Python."""
    monkeypatch.chdir(tmp_path)
    write(CLEAN, "clean.csv")
    fitted = GBMRegressor(n_estimators=8).fit(FEATURES, PRICES)
    fitted.save("python.gbm")
    return fitted


@pytest.fixture
def shell(capsys):
    def output(*arguments):
        status, printed = run(list(arguments)), capsys.readouterr()
        assert status == 0, printed.err
        return printed.out

    return output


@pytest.fixture
def refusal(capsys):
    def message(*arguments):
        before = sorted(Path().iterdir())
        status, printed = run(list(arguments)), capsys.readouterr()
        *notes, line = printed.err.splitlines()
        assert status != 0 and not printed.out and sorted(Path().iterdir()) == before
        assert line.startswith("gpugbm: error:") and all(one[:7] == "gpugbm:" for one in notes)
        return line

    return message


def column(text, name="prediction", kind=float):
    return [kind(row[name]) for row in csv.DictReader(io.StringIO(text))]


def reported(text, name):
    return next(float(line.split("|")[2]) for line in text.splitlines() if f"| {name} " in line)


SPELLINGS = {
    "clean": (CLEAN, "data.csv"),
    "tabs": (as_text(delimiter="\t"), "data.tsv"),
    "gzip": (gzip.compress(CLEAN.encode()), "DATA.CSV.GZ"),
    "odd name": (CLEAN, "it's [c]lean.csv"),
    "excel": ("\ufeff" + as_text(delimiter=";", lineterminator="\r\n"), "data.csv"),
    "mixed line ends": (f"{HEADER}\r\n{BODY}", "data.csv"),
    "titles": (f"Price,,,,,,\n,,,,,,\n{CLEAN}", "data.csv"),
    "export details": (f"# Exported today\n{CLEAN}", "data.csv"),
    "blank rows": (f"{HEADER}\n  \n,,,,,,\n{BODY}\n,,,,,,\n", "data.csv"),
    "spaces": (as_text(spell=dict.fromkeys([str, float, date], " {} ".format)), "data.csv"),
    "missing marks": (as_text(spell={type(None): lambda _: "N/A"}), "data.csv"),
    "own mark": (as_text(spell={type(None): lambda _: "tbd"}), "data.csv", "--missing", "tbd"),
    "decimal comma": (DECIMAL_COMMAS, "data.csv"),
    "told decimal comma": (DECIMAL_COMMAS, "data.csv", "--decimal", "comma"),
    "thousands": (as_text(spell={float: "{:,}".format}), "data.csv"),
    "dollars": (as_text(spell={float: lambda x: "-" * (x < 0) + f"${abs(x):,}"}), "data.csv"),
    "euros": (as_text(spell={float: euros}, delimiter=";"), "data.csv"),
    "day first": (as_text(spell={date: "{:%d.%m.%Y}".format}), "data.csv"),
    "month first": (as_text(spell={date: "{:%m/%d/%Y}".format}), "data.csv"),
    "month names": (as_text(spell={date: "{:%d %b %Y}".format}), "data.csv"),
    "short years": (
        as_text(spell={date: "{:%m/%d/%y}".format}),
        "data.csv",
        "--date-format=%m/%d/%y",
    ),
    "windows": (CLEAN.encode("cp1252"), "data.csv", "--encoding", "cp1252"),
    "utf-16": (CLEAN.encode("utf-16"), "data.csv", "--encoding", "utf-16"),
    "separator": (as_text(delimiter="~"), "data.csv", "--separator", "~"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_any_spelling_gives_the_model_and_predictions_of_python(spelling, model, shell):
    content, name, *options = SPELLINGS[spelling]
    shell(*TRAIN, write(content, name), *options)
    assert load("new.gbm").forest_ == model.forest_
    assert column(shell("predict", "python.gbm", name, *options)) == list(model.predict(FEATURES))


def test_parquet_and_header_case(model, shell):
    pq.write_table(HOUSES, "data.parquet")
    shell(*TRAIN, "data.parquet")
    assert load("new.gbm").forest_ == model.forest_
    for name in ("data.parquet", write(f"{HEADER.upper()} \n{BODY}")):
        assert column(shell("predict", "new.gbm", name)) == list(model.predict(FEATURES))


def test_times_zones_and_durations_are_read_by_the_schema(shell):
    seconds = np.random.default_rng(0).integers(1, 86400, (3, N_ROWS))
    table = pa.table(
        {
            "zoned": pa.array(seconds[0] * 400, pa.timestamp("s", "Europe/Oslo")),
            "clock": pa.array(seconds[1].astype(np.int32), pa.time32("s")),
            "span": pa.array(seconds[2] * 3, pa.duration("s")),
        }
    )
    model = GBMRegressor(n_estimators=8).fit(table, seconds.sum(axis=0))
    model.save("times.gbm")
    assert column(shell("predict", "times.gbm", write(as_text(table)))) == list(
        model.predict(table)
    )
    shell(*TRAIN, write(as_text(table.append_column("price", [PRICES]))))
    kinds = [[one.kind for one in m.schema_.encodings.values()] for m in (model, load("new.gbm"))]
    assert kinds[0] == kinds[1]


def test_whole_days_are_durations_as_pandas_writes_them(shell):
    days = np.arange(N_ROWS) - 5
    table = pa.table({"wait": pa.array(days * 86400, pa.duration("s"))})
    model = GBMRegressor(n_estimators=8).fit(table, days)
    model.save("days.gbm")
    name = write(as_text(table, spell={timedelta: lambda span: f"{span.days} days"}))
    assert column(shell("predict", "days.gbm", name)) == list(model.predict(table))


def test_a_dash_is_standard_output(shell):
    predict = ["predict", "python.gbm", "clean.csv"]
    assert shell(*predict, "--out=-") == shell(*predict) and not Path("-").exists()


def test_a_model_without_names_takes_columns_in_order(shell, refusal):
    numbers = np.column_stack([PRICES, PRICES % 7])
    model = GBMRegressor(n_estimators=3).fit(numbers, PRICES)
    model.save("array.gbm")
    name = write(as_text(pa.table({"id": HOUSES["id"], "a": numbers[:, 0], "b": numbers[:, 1]})))
    assert column(shell("predict", "array.gbm", name, "--keep=id")) == list(model.predict(numbers))
    assert "without names" in refusal("predict", "array.gbm", name)
    assert "header" in refusal("predict", "array.gbm", write("1,2.5\n3,4\n"))


FAULTS = {
    "two decimal marks": (CLEAN + '1,NA,7,"1,5",,true,1\n', "--decimal comma"),
    "comma or thousands": (as_text(spell={float: lambda _: "1,234"}), "--decimal point"),
    "point or thousands": (as_text(spell={float: lambda _: "1.234"}, delimiter=";"), "ambiguous"),
    "deep word": (CLEAN + BODY * 200 + "1,NA,7,soon,,true,1\n", "'soon' in data row 24,121"),
    "currencies": (as_text(spell={float: lambda x: f"{'$€'[x > 0]}{x}"}), "no unit"),
    "unit": (as_text(spell={float: "{} kg".format}), "no unit"),
    "bad date": (CLEAN + "1,NA,7,1,2023-02-31,true,1\n", "'sold on' has '2023-02-31'"),
    "ambiguous dates": (as_text(spell={date: "01/{:%m/%Y}".format}), "--date-format"),
    "cut": (CLEAN + "1,NA,7", "fewer fields"),
    "extra field": (CLEAN + "1,Oslo, Norway,7,1,2023-02-01,true,1\n", "more fields"),
    "open quote": (f'{CLEAN}1,NA,7,1,2023-02-01,true,"1\n{"1,NA,7,1,,true,1"}\n', "never closed"),
    "totals": (CLEAN + "Total,,,5,,,9\n", "totals"),
    "no rows": (HEADER, "no data rows"),
    "empty": ("", "empty"),
    "encoding": (CLEAN.encode("cp1252"), "--encoding"),
    "twins": (f"{HEADER.replace('code', 'city')}\n{BODY}", "2 columns named 'city'"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_doubtful_file_is_refused_with_its_cause(fault, refusal):
    content, cause = FAULTS[fault]
    assert cause in refusal(*TRAIN, write(content))
    assert cause in refusal("predict", "python.gbm", "data.csv", "--out", "out.csv")


def test_a_doubtful_number_follows_its_file_and_then_a_like_training_file(model, shell):
    shell(*TRAIN, write(DECIMAL_COMMAS))

    def predicted(area, mark, other=1):
        row = FEATURES[:1].set_column(3, "area", [[area]]).set_column(5, "garden", [[other]])
        return shell("predict", "new.gbm", write(as_text(row, delimiter=mark)))

    large, small = predicted("3234", ";"), predicted("3,23", ";")
    assert large != small
    assert predicted("3.234", ";") == large
    assert predicted("3,234", ";") == predicted("3.234", ",") == predicted("3.23", ";") == small
    assert predicted("3.234", ";", other="1.0") == small


def test_fractions_are_parsed_once_and_still_checked(shell, refusal, monkeypatch):
    def table(last):
        return write("".join(["a,price\n", *(f"{row}.5,{row}.25\n" for row in range(200)), last]))

    shell(*TRAIN, table("007,1\n"))
    assert 0 in load("new.gbm").schema_.encodings
    assert "'NaN(1)' in data row 201" in refusal(*TRAIN, table("NaN(1),1\n"))
    hashed, encode = [], pc.dictionary_encode
    monkeypatch.setattr(pc, "dictionary_encode", lambda one: hashed.append(len(one)) or encode(one))
    shell(*TRAIN, table(",1\n"), "--missing=0.5")
    _, marked, *_, empty = shell("predict", "new.gbm", "data.csv").splitlines()
    assert marked == empty and max(hashed) < 200


def test_a_decimal_mark_leaves_integer_codes_as_they_are(shell):
    name = write(with_column("price", PRICES).replace(",010,", ",10,").replace(",007,", ",8,"))
    shell(*TRAIN, name, "--categorical-features=code", "--decimal=point")
    told = load("new.gbm").schema_.encodings[2]
    assert (told.kind, told.levels) == (CODES, ["10", "7", "8"])


def test_a_wrong_date_format_is_not_mixed_with_the_right_one(refusal):
    name = write(as_text(spell={date: "{:%m/%d/%Y}".format}))
    assert "not a date like %d/%m/%Y" in refusal(*TRAIN, name, "--date-format=%d/%m/%Y")


def test_options_that_prediction_cannot_use_are_refused(refusal):
    pq.write_table(HOUSES, "data.parquet")
    for option, value in (("--decimal", "comma"), ("--date-format", "%d/%m/%Y")):
        assert option in refusal("predict", "python.gbm", "data.parquet", option, value)


def test_spelling_is_remembered(model, shell):
    text = as_text(spell={date: "{:%d/%m/%Y}".format, float: "{:,}".format})
    shell(*TRAIN, write(text), "--decimal", "point")
    early = [row for row, day in enumerate(HOUSES["sold on"].to_pylist()) if day.day <= 12]
    lines = text.splitlines()
    ambiguous = write("\n".join([lines[0], *(lines[row + 1] for row in early)]))
    assert column(shell("predict", "new.gbm", ambiguous)) == list(model.predict(FEATURES)[early])


def test_every_parameter_with_a_kind_is_an_option(shell):
    words = shell("train", "--help").split()
    kinds = ClassifierParameters, RegressorParameters, RankerParameters
    for parameter in (one for kind in kinds for one in fields(kind)):
        assert (f"--{parameter.name.replace('_', '-')}" in words) == bool(
            parameter.metadata["kind"]
        )


def test_roles_and_parameters_reach_the_fit(shell):
    extra = {"floor": np.arange(N_ROWS) % 4, "w": np.arange(N_ROWS) % 3}
    table = pa.table(HOUSES.to_pydict() | extra)
    roles = ["--ignore=id,sold on", "--weight=w", "--groups=city", "--categorical-features=floor"]
    shell(*TRAIN, write(as_text(table)), *roles, "--numeric=code", "--subsample=0.5")
    features = table.select(["area", "garden", "floor"])
    features = features.add_column(0, "code", HOUSES["code"].cast(pa.int64()))
    expected = GBMRegressor(n_estimators=8, subsample=0.5, categorical_features=["floor"])
    assert load("new.gbm").forest_ == expected.fit(features, PRICES, extra["w"]).forest_


def test_the_held_out_score_is_of_rows_that_its_model_never_saw(shell):
    printed = shell(*TRAIN, "clean.csv", "--holdout", "last", "--validation-fraction", "0.25")
    earlier = GBMRegressor(n_estimators=8).fit(FEATURES[:90], PRICES[:90])
    assert reported(printed, "r2") == pytest.approx(earlier.score(FEATURES[90:], PRICES[90:]), 1e-5)

    # Each group has its own random target, which only a leak could predict.
    group = np.arange(600) % 50
    prices = np.random.default_rng(0).normal(size=50)[group]
    name = write(as_text(pa.table({"group": group, "twin": group, "price": prices})))
    leaky = [*TRAIN, name, "--learning-rate=1"]
    assert reported(shell(*leaky), "r2") > 0.9
    assert reported(shell(*leaky, "--groups=group"), "r2") < 0.5


def test_with_no_score_there_is_no_second_fit(model, shell, monkeypatch):
    monkeypatch.delattr("gpugbm.cli.summary.replace")
    assert "score" not in shell(*TRAIN, "clean.csv", "--no-score")
    assert load("new.gbm").forest_ == model.forest_


def test_a_default_fit_reports_its_own_held_out_rows(shell):
    printed = shell(*TRAIN[:-2], "clean.csv")
    residuals = load("new.gbm").out_of_sample_.residuals
    assert reported(printed, "mae") == pytest.approx(np.abs(residuals).mean(), 1e-5)
    assert reported(printed, "n_estimators") == load("new.gbm").recipe_[0]["n_estimators"]


@pytest.mark.parametrize(
    ("values", "options", "classes"),
    [
        (["NA", "007", "x"], [], ["007", "NA", "x"]),
        ([True, False, None], [], [False, True]),
        (["0", "1", "NA"], [], [0, 1]),
        ([1, 2, 3], [], [1, 2, 3]),
        ([10, 20, 50], [], None),
        ([1, 2, 3], ["--task=regression"], None),
        ([10, 20, 50], ["--task=classification"], [10, 20, 50]),
    ],
)
def test_the_task_is_inferred_and_said(values, options, classes, shell):
    printed = shell(*TRAIN, write(with_column("price", values * 40)), *options)
    assert printed.startswith(f"Task: {'classification' if classes else 'regression'}")
    assert np.asarray(getattr(load("new.gbm"), "classes_", None)).tolist() == classes
    assert "rows" in shell("evaluate", "new.gbm", "data.csv")


def test_evaluate_and_probabilities_agree_with_python(model, shell, refusal):
    printed = shell("evaluate", "python.gbm", "clean.csv", "--target=price")
    assert reported(printed, "r2") == pytest.approx(model.score(FEATURES, PRICES), 1e-5)

    labels, weights = np.where(PRICES > 300, "high", "low"), np.arange(N_ROWS) % 3
    name = write(as_text(FEATURES.append_column("price", [labels]).append_column("w", [weights])))
    shell(*TRAIN, name, "--ignore=w")
    classifier = GBMClassifier(n_estimators=8).fit(FEATURES, labels)
    low = classifier.predict_proba(FEATURES)[:, 1]
    printed = shell("predict", "new.gbm", name, "--probabilities")
    assert column(printed, "probability_low") == list(low)
    assert column(printed, kind=str) == list(classifier.predict(FEATURES))
    printed = shell("evaluate", "new.gbm", name, "--weight=w")
    for metric, oracle in (("logloss", metrics.log_loss), ("auc", metrics.roc_auc_score)):
        expected = oracle(labels, low, sample_weight=weights)
        assert reported(printed, metric) == pytest.approx(expected, 1e-5)
    assert "not one of the model's classes" in refusal("evaluate", "new.gbm", "clean.csv")


@pytest.mark.parametrize("out", ["out.csv", "out.tsv.gz", "out.parquet"])
def test_batches_keep_order_and_ids(out, model, shell, refusal, monkeypatch):
    monkeypatch.setattr(datafile, "MOST_BATCH_ROWS", 50)
    shell("predict", "python.gbm", "clean.csv", "--keep", "id,code", "--out", out)
    expected = HOUSES.select(["id", "code"]).append_column("prediction", [model.predict(FEATURES)])
    if out.endswith("parquet"):
        assert pq.read_table(out).to_pydict() == expected.to_pydict()
    else:
        with (gzip.open if out.endswith("gz") else open)(out, "rt") as file:
            assert file.read() == as_text(expected, delimiter="\t" if "tsv" in out else ",")
    before, late_fault = Path(out).read_bytes(), write(CLEAN + "1,NA,7,soon,,true,1\n")
    assert "data row 121" in refusal("predict", "python.gbm", late_fault, "--out", out)
    assert Path(out).read_bytes() == before


def test_output_is_quoted_as_the_csv_module_quotes(model, shell):
    texts = ['say "hi"', "a,b", "two\nlines", "tab\there", "", None, r"\1", "Zürich"] * 15
    kept = pa.table(
        {'the "n"': texts, "wait": pa.array(np.arange(N_ROWS) * 10**13, "duration[ns]")}
    )
    pq.write_table(pa.table([*FEATURES, *kept], FEATURES.column_names + kept.column_names), "k.pq")
    printed = shell("predict", "python.gbm", "k.pq", '--keep=the "n",wait')
    expected = kept.set_column(1, "wait", kept["wait"].cast("duration[us]"))
    assert printed == as_text(expected.append_column("prediction", [model.predict(FEATURES)]))


def test_formulas_stay_text_and_ids_stay_ids(shell):
    formulas, ids = ["=1+1", "@SUM(A1)", "-2+3", "+cmd|x"], ["-1.5e+3", "-aB_3", "+47 22 33", "007"]
    predict = ["predict", "python.gbm", write(with_column("n", (formulas + ids) * 15)), "--keep=n"]
    assert column(shell(*predict), "n", str)[:8] == [f"'{text}" for text in formulas] + ids
    assert column(shell(*predict, "--verbatim"), "n", str)[:8] == formulas + ids


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([*TRAIN, "absent.csv"], "absent.csv"),
        ([*TRAIN, "clean.csv", "--target=prise"], "Did you mean 'price'"),
        ([*TRAIN, "clean.csv", "--out=clean.csv"], "overwritten"),
        ([*TRAIN, "clean.csv", "--out=absent/m.gbm"], "--out"),
        ([*TRAIN, "clean.csv", "--max-depth=deep"], "--max-depth"),
        ([*TRAIN, "clean.csv", "--class-weight=balanced"], "--class-weight"),
        ([*TRAIN, "clean.csv", "--eval-metric=auc"], "auc"),
        ([*TRAIN, "clean.csv", "--weight=area"], "a weight must"),
        (["train", *TRAIN[3:], "clean.csv", "--target=id"], "--task classification"),
        (
            ["train", *TRAIN[3:], "clean.csv", "--target=city", "--task=regression"],
            "not a plain number",
        ),
        (["predict", "python.gbm", "clean.csv", "--out=python.gbm"], "overwritten"),
        (["predict", "python.gbm", "clean.csv", "--out=out.xlsx"], ".parquet"),
        (["predict", "python.gbm", "clean.csv", "--probabilities"], "regression"),
        (["predict", "python.gbm", "clean.csv", "--device=cuda:99"], "cuda"),
        (["predict", "clean.csv", "python.gbm"], "not a gpugbm model"),
        (["evaluate", "python.gbm", "clean.csv"], "--target"),
    ],
)
def test_a_mistake_is_one_line_and_writes_nothing(arguments, cause, refusal):
    assert cause in refusal(*arguments)


WITHOUT_FRAMES = """
import sys
class Absent:
    def find_spec(self, name, *_):
        if name in ("pandas", "polars"):
            raise ModuleNotFoundError(name, name=name)
sys.meta_path.insert(0, Absent())
from gpugbm.cli.app import run
assert "duckdb" not in sys.modules
assert run(sys.argv[1:]) == 0
sys.exit(run(["predict", "new.gbm", "long.csv"]))
"""


LIGHTLY = """
import sys
from gpugbm.cli import main
try:
    main()
finally:
    heavy = {"sklearn", "scipy", "joblib", "pandas", "numba", "matplotlib", "pyarrow.parquet"}
    assert not heavy & sys.modules.keys(), heavy & sys.modules.keys()
"""


@pytest.mark.parametrize(
    "arguments", [TRAIN, ["predict", "python.gbm"], ["evaluate", "--target=price", "python.gbm"]]
)
def test_a_command_on_text_imports_no_heavy_package(arguments, shell):
    arguments = [*arguments, "clean.csv", "--n-jobs=1", "--device=cpu"]
    expected = shell(*arguments)  # and the kernels are compiled
    done = subprocess.run(
        [sys.executable, "-c", LIGHTLY, *arguments],
        env=os.environ | {"PYTHONPATH": str(CHECKOUT)},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout) == (0, expected), done.stderr


def test_a_plain_install_works_and_a_closed_pipe_is_quiet():
    write(CLEAN + BODY * 300, "long.csv")
    with subprocess.Popen(
        [sys.executable, "-c", WITHOUT_FRAMES, *TRAIN, "clean.csv"],
        env=os.environ | {"PYTHONPATH": str(CHECKOUT)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        reached_predictions = "prediction\n" in process.stdout
        process.stdout.close()
        errors = process.stderr.read()
    assert reached_predictions, errors
    assert all(line.startswith("gpugbm:") and "error" not in line for line in errors.splitlines())


def test_counts_with_an_offset(shell, refusal):
    claims, exposure = np.arange(N_ROWS) % 3, np.round(np.sin(np.arange(N_ROWS)), 3)
    name = write(as_text(pa.table({"area": HOUSES["area"], "price": claims, "years": exposure})))
    shell(*TRAIN, name, "--objective", "poisson", "--offset", "Years")
    X = HOUSES.select(["area"])
    model = GBMRegressor(objective="poisson", n_estimators=8).fit(X, claims, offset=exposure)
    assert column(shell("predict", "new.gbm", name)) == list(model.predict(X, exposure))
    assert column(shell("predict", "new.gbm", name, "--offset", "")) == list(model.predict(X))
    deviance = metrics.mean_poisson_deviance(claims, model.predict(X, exposure))
    assert f"{deviance:.6g}" in shell("evaluate", "new.gbm", name)
    negative = write(Path(name).read_text() + "1,-1,0\n", "negative.csv")
    assert "-1.0 in data row 121" in refusal("evaluate", "new.gbm", negative)
    assert "'years' (the offset" in refusal("predict", "new.gbm", "clean.csv")


@pytest.mark.parametrize(
    ("options", "header"),
    [
        (["--objective=quantile", "--quantile=0.1,0.9"], "quantile_0.1,quantile_0.9"),
        (["--objective=normal"], "mean,standard_deviation"),
    ],
)
def test_several_outputs_get_a_column_each(shell, options, header):
    shell(*TRAIN, "clean.csv", *options)
    names, *rows = csv.reader(io.StringIO(shell("predict", "new.gbm", "clean.csv")))
    assert ",".join(names) == header
    assert (np.array(rows, float) == load("new.gbm").predict(FEATURES)).all()


def test_constraints_are_given_by_name(shell):
    groups = ["--interaction-constraints", "city,AREA", "--interaction-constraints", "code"]
    shell(*TRAIN, "clean.csv", "--monotone-constraints", "Area=1,garden=-1", *groups)
    model = load("new.gbm")
    assert model.monotone_constraints == {"area": 1, "garden": -1}
    assert model.interaction_constraints == [["city", "area"], ["code"]]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--objective=huber", "--task=classification"], "for --task regression"),
        (["--quantile=0.5"], 'for objective="quantile"'),
        (["--objective=quantile", "--quantile=high"], "--quantile"),
        (["--monotone-constraints=area"], "--monotone-constraints"),
        (["--offset=area"], "no finite number in data row 6"),
    ],
)
def test_senseless_objective_options_are_refused(refusal, options, cause):
    assert cause in refusal(*TRAIN, "clean.csv", *options)
