"""`gpugbm.plots` and `gpugbm report`."""

import base64
import re
import subprocess
import sys
from datetime import date, timedelta
from functools import partial
from html import escape
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from matplotlib.dates import date2num
from matplotlib.figure import Figure
from scipy import sparse

from gpugbm import Dataset, GBMClassifier, GBMRanker, GBMRegressor, load, plots
from gpugbm.cli import datafile
from gpugbm.cli.app import run
from gpugbm.plots import canvas, reporting, sample

N_ROWS = 240
random = np.random.default_rng(0)
X = random.normal(size=(N_ROWS, 3))
Y = 3 * X[:, 1] + X[:, 0] + random.normal(size=N_ROWS)
GRADES, WEIGHTS = np.digitize(Y, [-2, 2]), random.integers(3, size=N_ROWS)
CITY, AREA = '<img src=x onerror="1"> 城市', r"_$\area^$"
LEVELS = np.array(["東京", "$a^$", "</p>&\x01"])
CODES, DAYS = random.integers(3, size=N_ROWS), random.integers(300, size=N_ROWS)
TABLE = pa.table(
    {
        CITY: LEVELS[CODES],
        AREA: pa.array(X[:, 0], mask=np.arange(N_ROWS) % 8 == 0),
        "sold": [date(2023, 1, 1) + timedelta(int(count)) for count in DAYS],
        "wait": (3600 * DAYS[::-1]).astype("m8[s]"),
    }
)
PRICES = 9 * (CODES == 0) + DAYS / 50 + X[:, 0]
regressor, classifier, ranker = (
    partial(kind, n_estimators=4, max_depth=3) for kind in (GBMRegressor, GBMClassifier, GBMRanker)
)


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture(scope="module")
def houses():
    return regressor(n_estimators=20).fit(TABLE, PRICES)


@pytest.fixture
def unrendered(monkeypatch):
    """Reports draw their artists, but skip the slow step of laying them out."""
    monkeypatch.setattr(reporting, "MOST_PICTURES", 2)
    monkeypatch.setattr(Figure, "savefig", lambda *arguments, **options: None)


def texts(artists):
    return [artist.get_text() for artist in artists]


def points(ax, index=0):
    return np.asarray(ax.collections[index].get_offsets()).T


def headings(report):
    return re.findall("<h2>(.*?)</h2>", report._repr_html_())


def test_learning_curves_have_a_line_for_each_set(ax):
    model = regressor(eval_metric=["rmse", "mae"]).fit(X, Y, eval_set=[(X, Y), (X[:50], Y[:50])])
    assert plots.learning_curves(model, "mae", ax=ax) is ax
    for line, curves in zip(ax.lines, model.evals_result_.values(), strict=True):
        assert line.get_xydata().T.tolist() == [[1, 2, 3, 4], curves["mae"]]
    assert texts(ax.get_legend().texts) == ["validation_0", "validation_1"]


def test_importance_shows_the_largest_shares(ax):
    model = regressor().fit(X, Y)
    plots.importance(model, top=2, ax=ax)
    assert texts(ax.get_yticklabels()) == ["x1", "x0"]
    widths = [bar.get_width() for bar in ax.patches]
    assert widths == pytest.approx(100 * model.feature_importances_[[1, 0]])


def test_summary_has_each_rows_value_coloured_by_rank(ax):
    model = classifier().fit(X, np.array(["a", "b", "c"])[GRADES])
    plots.shap_summary(model, X, output="c", ax=ax)
    values, heights = points(ax)
    assert texts(ax.get_yticklabels())[0] == "x1" and ax.get_xlabel() == "SHAP value for c"
    assert (values == model.shap_values(X)[:, 1, 2]).all() and np.abs(heights).max() <= 0.41
    assert (np.argsort(ax.collections[0].get_array()) == np.argsort(X[:, 1])).all()


def test_dependence_shows_numbers_missing_values_dates_and_levels(houses):
    shap, missing = houses.shap_values(TABLE), np.arange(N_ROWS) % 8 == 0
    city, area, sold, wait = (
        plots.shap_dependence(houses, TABLE, name, ax=Figure().subplots())
        for name in TABLE.column_names
    )
    assert np.array_equal(points(area), [X[~missing, 0], shap[~missing, 1]])
    assert np.array_equal(area.lines[-1].get_ydata(), shap[missing, 1])
    assert points(sold)[0] == pytest.approx(date2num(date(2023, 1, 1)) + DAYS)
    assert wait.get_xlabel() == "wait (hours)" and (points(wait)[0] == DAYS[::-1]).all()
    levels = np.array(texts(city.get_xticklabels()))[points(city)[0].round().astype(int)]
    assert levels.tolist() == [level.replace("\x01", " ") for level in LEVELS[CODES]]


def test_rare_levels_are_drawn_together(ax):
    table = pa.table({"zip": [f"z{row % 80}" for row in range(N_ROWS)]})
    plots.shap_dependence(regressor().fit(table, Y), table, 0, ax=ax)
    assert texts(ax.get_xticklabels())[12:] == ["(others)"] and points(ax).shape == (2, N_ROWS)


@pytest.mark.parametrize(
    ("column", "question"),
    [
        ([1.0, 2.0], "≤ 1.5"),
        (["a", "b"], "is a"),
        ([date(2024, 1, 1), date(2024, 1, 3)], "≤ 2024-01-02"),
        ([timedelta(hours=1), timedelta(hours=2)], "≤ 1:30:00"),
        ([None, 1.0], "is missing"),
        ([None, "a"], "is missing"),
    ],
)
def test_a_trees_yes_branch_is_on_top(ax, column, question):
    model = regressor(learning_rate=1, reg_lambda=0).fit(pa.table({"c": column * 30}), [-5, 5] * 30)
    plots.tree(model, ax=ax)
    boxes = sorted(
        filter(lambda one: one.get_bbox_patch(), ax.texts), key=lambda one: one.get_position()[1]
    )
    assert texts(boxes) == ["-5", f"c\n{question}", "+5"]


def test_a_deep_tree_is_cut_and_counts_what_it_hides(ax):
    model = regressor(max_depth=5).fit(X, Y)
    plots.tree(model, 2, depth=1, ax=ax)
    hidden = [int(text.split()[1]) for text in texts(ax.texts) if text.endswith("leaves")]
    assert len(hidden) == 2 and sum(hidden) == len(set(model.apply(X)[:, 2]))


def test_calibration_points_are_weighted_means_of_bins(ax):
    y = np.array(["$a^$", "_b"])[(Y > 0).astype(int)]
    model = classifier().fit(X, y)
    plots.calibration(model, X, y, sample_weight=WEIGHTS, offset=X[:, 2], ax=ax)
    shares = ((ax.collections[0].get_sizes() - 6) / 120) ** 2
    expected = [model.predict_proba(X, X[:, 2])[:, 1], Y > 0]
    assert points(ax) @ shares == pytest.approx(np.average(expected, 1, WEIGHTS))
    assert texts(ax.get_legend().texts) == ["_b"]


def test_residuals_are_of_the_chosen_target_or_the_central_quantile():
    both = np.c_[Y, -Y]
    for model, y, output, true in [
        (regressor(), both, 1, -Y),
        (regressor(objective="quantile", quantile=[0.1, 0.5, 0.9]), Y, 0, Y),
    ]:
        ax = plots.residuals(model.fit(X, y), X, y, output=output, ax=Figure().subplots())
        assert np.allclose(points(ax), [model.predict(X)[:, 1], true - model.predict(X)[:, 1]])


def test_wrong_requests_are_refused(houses):
    for call, message in [
        (lambda: plots.learning_curves(houses), "no learning curves"),
        (lambda: plots.shap_dependence(houses, TABLE, "bought"), "column is 'bought'.*'sold'"),
        (lambda: plots.shap_summary(houses, TABLE, output=1), "output is 1"),
        (lambda: plots.tree(houses, 20), "has 20 trees"),
        (lambda: plots.importance(houses, top=0), "top must be"),
        (lambda: plots.calibration(houses, TABLE, PRICES), "for a classifier"),
        (lambda: plots.residuals(classifier().fit(X, GRADES), X, GRADES), "no residuals"),
        (lambda: plots.report(regressor(), X, Y), "not fitted"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_long_names_keep_both_ends():
    assert canvas.short("start " + "x" * 99 + " end", 13) == "start …xx end"
    assert canvas.short("東" * 20, 13) == "東東東…東東東"


@pytest.mark.filterwarnings("error")
def test_a_letter_that_the_font_lacks_comes_from_another(ax):
    table = pa.table({"\N{SCRIPT SMALL G}": Y})  # in STIX, which matplotlib ships, but not DejaVu
    plots.importance(regressor().fit(table, Y), ax=ax).figure.draw_without_rendering()


TIMES = np.c_[np.exp(Y / 4), WEIGHTS > 0]
WIDE = sparse.hstack([X, sparse.random(N_ROWS, 400, 0.02, random_state=0)]).tocsr()
KINDS = {
    "default": (GBMRegressor(), Dataset(X[:80], Y[:80]), "Residuals"),
    "normal": (regressor(objective="normal"), Dataset(X, Y), "Residuals"),
    "custom": (regressor(objective=lambda y, s: (s - y, 0 * y + 1)), Dataset(X, Y), "Residuals"),
    "targets": (regressor(), Dataset(X, np.c_[X, -X]), "Residuals"),
    "sparse": (regressor(), Dataset(WIDE, Y, WEIGHTS), "Residuals"),
    "classes": (classifier(), Dataset(X, np.argsort(np.argsort(Y)) // 20), "Calibration"),
    "labels": (classifier(), Dataset(TABLE, (X[:, :2] > 0) * 1), "Calibration"),
    "ranker": (ranker(), Dataset(X, GRADES, qid=np.arange(N_ROWS) // 10), "Learning curves"),
    "cox": (regressor(objective="cox"), Dataset(X, TIMES), "Learning curves"),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("model", "data", "first"), KINDS.values(), ids=KINDS)
def test_each_kind_of_model_has_a_report(unrendered, model, data, first):
    report = plots.report(model.fit(data), data)
    assert (headings(report)[0], headings(report)[-1]) == (first, "First tree")
    for name in report.metrics.keys() & {"r2", "accuracy", "ndcg@10", "concordance"}:
        assert report.metrics[name] == pytest.approx(model.score(data))
    assert ("by round" in report._repr_html_()) == (model.n_estimators != 4)


def test_a_model_with_no_splits_is_still_drawn(unrendered, ax):
    model = regressor().fit(X, np.ones(N_ROWS))
    assert "No tree has a split" in plots.report(model, X[:1], [1])._repr_html_()
    assert texts(plots.tree(model, ax=ax).texts) == ["+0"]
    assert not points(plots.shap_summary(model, X, ax=Figure().subplots()))[0].any()


@pytest.mark.filterwarnings("error")
def test_names_stay_text_in_a_page_that_needs_nothing_else(houses, tmp_path):
    with matplotlib.rc_context({"text.usetex": True}):
        report = plots.report(houses, TABLE, PRICES, title="<script>")
        assert matplotlib.rcParams["text.usetex"]
    report.save(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert report._repr_html_() in page and escape(CITY) in page
    assert not re.search(r'<script|<link|href=|url\(|<img src|src="(?!data:)', page)
    rules = re.findall(r"([^{}]+)\{", re.search("<style>(.*)</style>", page, re.S)[1])
    assert all(one.split()[0] == ".gpugbm-report" for one in ",".join(rules).split(","))
    pictures = map(base64.b64decode, re.findall('base64,(.*?)"', page))
    words = {text for svg in pictures for text in ElementTree.fromstring(svg).itertext()}
    assert {CITY, AREA, "東京", "$a^$", "</p>& "} <= words


def test_a_larger_forest_explains_fewer_rows(monkeypatch, houses):
    monkeypatch.setattr(sample, "NODE_VISITS", 50 * len(houses.forest_.left))
    rows = sample.chosen(np.arange(N_ROWS), 50)
    assert (
        sample.explained(houses, TABLE).shap[..., 0] == houses.shap_values(TABLE)[rows, :-1]
    ).all()
    assert np.diff(rows).max() < 12


def test_the_command_writes_the_report_of_python(monkeypatch, tmp_path, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sample, "MOST_ROWS", 40)
    monkeypatch.setattr(reporting, "MOST_PICTURES", 1)
    monkeypatch.setattr(datafile.DataFile, "batch_rows", lambda *arguments: 70)
    table = TABLE.drop_columns("wait").append_column("price", pa.array(PRICES))
    table = table.set_column(0, CITY, pa.array(np.array(["a", "b", "c"])[CODES]))
    pyarrow.csv.write_csv(table, "h.csv")
    assert run(["train", "h.csv", "--target=price", "--n-estimators=4", "--out=h.gbm"]) == 0
    assert run(["report", "h.gbm", "h.csv", "--out=shell.html"]) == 0
    report = plots.report(load("h.gbm"), table, PRICES, title="h.gbm on h.csv")
    report.save("python.html")
    assert Path("shell.html").read_bytes() == Path("python.html").read_bytes()
    capsys.readouterr()
    assert run(["evaluate", "h.gbm", "h.csv"]) == 0
    printed = capsys.readouterr().out
    assert all(f"{value:.6g}" in printed for value in report.metrics.values())
    assert run(["report", "h.gbm", "h.csv", "--out=h.csv"]) != 0


def test_only_drawing_imports_matplotlib_and_a_report_needs_no_pyplot_pandas_or_shap():
    program = """
import sys
class Absent:
    def find_spec(name, *rest):
        if name in ("pandas", "shap"):
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Absent)
from gpugbm import GBMRegressor, plots
assert "matplotlib" not in sys.modules
X, y = [[row] for row in range(60)], list(range(60))
model = GBMRegressor(n_estimators=2, max_depth=1).fit(X, y)
plots.report(model, X, y)
assert "matplotlib.pyplot" not in sys.modules
sys.modules["matplotlib"].use("agg")
assert plots.importance(model).figure.number == 1
"""
    subprocess.run([sys.executable, "-c", program], check=True, cwd=Path(__file__).parents[1])
