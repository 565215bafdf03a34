"""The tabular learners and the blend, against independent oracles and planted truths."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from softgauge.candidates.fit_mlp import fit_mlp
from softgauge.candidates.lags import basis
from softgauge.candidates.tabular import MLP_SPACE
from softgauge.core.early_stopping import Whole
from softgauge.models.kernel import fit_kernel, similarity
from softgauge.models.ridge import fit_reweighted_ridge, fit_ridge
from softgauge.tuning.blending import MOST_MEMBERS, choose_weights


@pytest.fixture
def random():
    return np.random.default_rng(0)


def test_ridge_agrees_with_scikit_learn(random):
    from sklearn.linear_model import Ridge
    from sklearn.preprocessing import StandardScaler

    x, y, weights = random.normal(5, [1, 100, 0.01], (80, 3)), random.normal(size=(80, 2)), random.uniform(0.1, 1, 80)
    scaled = StandardScaler().fit_transform(x, sample_weight=weights)
    oracle = Ridge(alpha=0.3 * weights.sum()).fit(scaled, y, sample_weight=weights)
    coefficients, intercept = fit_ridge(x, y, weights, np.full(3, 0.3))
    assert_allclose(x @ coefficients + intercept, oracle.predict(scaled), atol=1e-9)


def test_reweighting_resists_outliers_and_idle_inputs(random):
    x, truth = random.normal(size=(150, 60)), np.r_[1.0, -1, np.zeros(58)][:, None]
    y = x @ truth + random.normal(0, 0.3, (150, 1)) + 8 * (np.arange(150) % 30 == 0)[:, None]

    def miss(robust, focus):
        found, _ = fit_reweighted_ridge(x, y, np.ones(150), np.full(60, 0.1), np.arange(60) // 2, robust, focus)
        return np.linalg.norm(found - truth)

    assert miss(True, 0) < 0.5 * miss(False, 0)
    assert miss(True, 2) < 0.6 * miss(True, 0)


def test_with_every_row_a_centre_the_kernel_agrees_with_scikit_learn(random):
    from scipy.spatial.distance import cdist
    from sklearn.kernel_ridge import KernelRidge

    x, y, new = random.normal(size=(60, 3)).round(3), random.normal(size=(60, 2)), random.normal(size=(9, 3))
    gram = np.exp(-np.hypot(cdist(np.r_[x, new], x), 1))
    oracle = KernelRidge(alpha=0.2, kernel="precomputed").fit(gram[:60], y).predict(gram[60:])
    centres, coefficients = fit_kernel(x, y, np.ones(60), 0.2, seed=0)
    assert_allclose(similarity(new, centres, (centres**2).sum(axis=1)) @ coefficients, oracle, atol=1e-3)


def test_the_perceptrons_find_a_product_among_idle_inputs(random):
    x = random.uniform(0, 2, (2000, 40))
    y, defaults = (
        x[:, :1] * x[:, 1:2] + x[:, 2:3] / 2,
        {name: dimension.default for name, dimension in MLP_SPACE.items()},
    )
    model = fit_mlp(x[:1500], y[:1500], np.ones(1500), np.arange(40), defaults, 0, Whole())
    assert (model(x[1500:]) - y[1500:]).std() < 0.1  # the best linear fit leaves 1/3


def test_lag_features_are_the_level_then_changes_between_growing_spans(random):
    window = random.normal(size=12)
    past = window[::-1]
    means = [past[0], past[1], past[2], past[3], past[4:6].mean(), past[6:9].mean(), past[9:11].mean()]
    assert_allclose(basis(2, 10, 12) @ window, [past[0], *-np.diff(means)])


def test_a_blend_weighs_independent_errors_by_their_precision(random):
    folds = [random.normal(0, np.array([1, 3**0.5, 30])[:, None, None], (3, 5000, 2)) for _ in range(2)]
    assert_allclose(choose_weights(folds, np.zeros(3, dtype=bool)), [0.75, 0.25, 0], atol=0.02)
    assert choose_weights(folds, np.ones(3, dtype=bool)).tolist() == [1, 0, 0]
    many = [random.normal(size=(20, 500, 1))]
    assert np.count_nonzero(choose_weights(many, np.zeros(20, dtype=bool))) == MOST_MEMBERS
