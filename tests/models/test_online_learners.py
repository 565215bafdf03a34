"""The parts of learning in service, each against an oracle written here."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.signal import lfilter
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal

from softgauge.models import kalman
from softgauge.models.dead_times import Term, find_terms
from softgauge.models.gaussian_process import Kernel, MarginalLikelihood, fit_kernel
from softgauge.models.mixing import Mixture

LOGS = np.log([0.5, 0.2, 0.6, 0.3, 0.4, 0.25, 0.3, 40, 300, 3, 80, 5, 1.2, 0.9, 0.4])


def examples(count=60):
    random = np.random.default_rng(0)
    inputs, times = random.normal(size=(count, 2)), np.cumsum(random.exponential(size=count))
    labels = random.multivariate_normal(np.zeros(count), covariance(Kernel.of(LOGS), inputs, times))
    return inputs, times, labels


def covariance(kernel, inputs, times):
    size, scaled = kernel.sizes, inputs * kernel.relevance
    decay = {name: np.exp(-np.abs(times[:, None] - times) / tau) for name, tau in kernel.memories.items()}
    distance = 3**0.5 * cdist(scaled, scaled) / kernel.length
    return (
        1
        + scaled @ scaled.T * (size["gains"] ** 2 + size["drift"] ** 2 * decay["drift"])
        + size["curvature"] ** 2 * (1 + distance) * np.exp(-distance) * decay["curvature"]
        + size["bias"] ** 2 * decay["bias"]
        + size["level"] ** 2 * decay["level"]
        + size["trend"] ** 2 * (2 * decay["trend"] - decay["trend"] ** 2)
        + size["noise"] ** 2 * np.eye(len(times))
    )


def test_the_likelihood_is_the_normal_density_and_its_gradient_is_right():
    inputs, times, labels = examples()
    likelihood = MarginalLikelihood(inputs, times, labels)
    loss, gradient = likelihood(LOGS)
    density = multivariate_normal(cov=covariance(Kernel.of(LOGS), inputs, times)).logpdf(labels)
    assert loss + len(labels) / 2 * np.log(2 * np.pi) == pytest.approx(-density, abs=1e-3)
    assert gradient == pytest.approx(approx_fprime(LOGS, lambda logs: likelihood(logs)[0], 1e-6), abs=1e-3)


def test_the_filter_predicts_as_the_exact_process_does_from_earlier_labels(monkeypatch):
    monkeypatch.setattr(kalman, "STEP_DEVIATIONS", np.inf)
    (inputs, times, labels), kernel = examples(), Kernel.of(LOGS)
    exact, learner = covariance(kernel, inputs, times), kalman.KalmanFilter(kernel, kalman._points(kernel, inputs))
    belief, bases = learner.start, learner.basis(inputs)
    for known in range(1, len(labels) - 3):
        belief = learner.learn_one(
            belief, bases[known - 1], times[known - 1] - times[max(known - 2, 0)], labels[known - 1]
        )
        row, age = known + 3, times[known + 3] - times[known - 1]
        weights = np.linalg.solve(exact[:known, :known], exact[:known, row])
        assert learner.predict(belief.mean, bases[[row]], np.array([age])) == pytest.approx(
            weights @ labels[:known], abs=5e-3
        )
        assert learner.variance(belief, bases[[row]], age) == pytest.approx(
            exact[row, row] - weights @ exact[:known, row], rel=0.01
        )


def test_the_fit_finds_the_noise_and_the_idle_input_despite_gross_errors():
    random = np.random.default_rng(0)
    inputs = random.normal(size=(200, 3))
    labels = np.sin(1.5 * inputs[:, 0]) + 0.5 * inputs[:, 1] + 0.1 * random.normal(size=200)
    labels[[40, 120]] += 3
    kernel = fit_kernel(inputs, np.arange(200.0), labels, np.zeros(3, bool))
    assert kernel.relevance[2] < kernel.relevance[0] / 5
    assert 0.05 < kernel.sizes["noise"] < 0.16


def terms_of(inputs, labels, every):
    rows = np.arange(320, len(labels), every)
    return find_terms(inputs, rows[:, None] - np.arange(316), labels[rows], np.arange(len(rows)))


@pytest.mark.parametrize(("smoothness", "every"), [(0.0, 1), (0.95, 1), (0.9, 12)])
def test_dead_times_are_found_under_a_drift(smoothness, every):
    random = np.random.default_rng(0)
    count = 1500 if every == 1 else 3000
    inputs = lfilter([np.sqrt(1 - smoothness**2)], [1, -smoothness], random.normal(size=(count, 4)), axis=0)
    averaged = lfilter(np.ones(16) / 16, 1, inputs[:, 2])
    labels = np.roll(inputs[:, 0], 170) - np.roll(inputs[:, 1], 23) + 3 * np.roll(averaged, 4)
    labels += 0.1 * random.normal(size=count) + 0.02 * np.cumsum(random.normal(size=count))
    assert sorted(terms_of(inputs, labels, every)) == [Term(0, 170, 1), Term(1, 23, 1), Term(2, 4, 16)]


def test_slow_trends_that_have_nothing_in_common_give_no_dead_time():
    walks = (np.cumsum(np.random.default_rng(seed).normal(size=(2000, 4)), axis=0) for seed in range(10))
    assert sum(bool(terms_of(walk[:, 1:], walk[:, 0], 10)) for walk in walks) <= 1


def test_the_mixture_follows_the_better_member_and_turns_when_it_fails():
    mixture, noise = Mixture.even(2), np.random.default_rng(0).normal(size=(300, 2))
    for errors in noise[:150] * [1, 2]:
        mixture = mixture.learn_one(errors, pending=1)
    assert mixture.weights[0] > 20 * mixture.weights[1]
    for errors in noise[150:200] * [8, 2]:
        mixture = mixture.learn_one(errors, pending=1)
    assert mixture.weights[1] > 20 * mixture.weights[0]
