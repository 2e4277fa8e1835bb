"""`class_weight` is the matching `sample_weight`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.checks import assert_same_forest, fit_like_cpu, variant
from tests.data import mixed

X, RANKS = mixed(280, 3, n_classes=7)
POSITIONS = np.array([0, 0, 0, 0, 1, 1, 2])[RANKS]
Y = np.array(["ant", "bee", "cat"])[POSITIONS]


@pytest.mark.parametrize("weights", [None, np.arange(280) % 3])
@pytest.mark.parametrize(
    ("class_weight", "factors"), [({"bee": 2.5, "cat": 7}, [1, 2.5, 7]), ({"bee": 0}, [1, 0, 1])]
)
def test_a_dict_multiplies_the_weights(device, class_weight, factors, weights):
    plain = device.classifier(n_estimators=1, max_depth=2)
    model = variant(plain, class_weight=class_weight).fit(X, Y, weights)
    product = np.array(factors)[POSITIONS] * (1 if weights is None else weights)
    assert_same_forest(model, plain.set_params(device="cpu").fit(X, Y, product))


def test_balanced_is_the_inverse_of_the_counts(device):
    plain = device.classifier(n_estimators=1, max_depth=2)
    model = variant(plain, class_weight="balanced").fit(device.array(X), device.array(POSITIONS))
    assert_same_forest(model, plain.fit(X, POSITIONS, 2.0**POSITIONS))


def test_balanced_counts_the_weights(device):
    model = device.classifier(n_estimators=1, max_depth=1, class_weight="balanced")
    fit_like_cpu(model, X, Y, np.random.default_rng(0).lognormal(size=len(Y)))
    assert_allclose(model.forest_.base_scores, 0, atol=1e-9)


def test_an_eval_set_is_not_reweighted(cpu):
    model = cpu.classifier(n_estimators=2, class_weight="balanced", eval_metric="error")
    errors = model.fit(X, Y, eval_set=[(X, Y)]).evals_result_["validation_0"]["error"]
    assert errors[-1] == pytest.approx(1 - model.score(X, Y))


def test_a_fold_may_lack_a_weighted_class(cpu):
    model = cpu.classifier(n_estimators=1, class_weight={"ant": 1, "bee": 2, "cat": 4})
    assert model.fit(X[Y != "cat"], Y[Y != "cat"]).classes_.tolist() == ["ant", "bee"]


def test_a_misspelt_class_is_named(cpu):
    with pytest.raises(ValueError, match="class_weight has 'bea', which is not a class"):
        cpu.classifier(n_estimators=1, class_weight={"ant": 1, "bea": 2, "cat": 4}).fit(X, Y)
