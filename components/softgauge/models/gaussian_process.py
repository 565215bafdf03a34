"""A Gaussian process for a plant that drifts, and the fit of its sizes by the marginal likelihood.

With standardised inputs x, scaled to a = relevance × x, and labels Δ usual intervals apart, the kernel is the sum of

    constant        1
    gains           a·a'
    drifting gains  a·a' × exp(−Δ/τ)
    curvature       Matérn 3/2 of |a − a'| / length, × exp(−Δ/τ)
    bias, level     exp(−Δ/τ), one fast and one slow
    trend           2 exp(−Δ/τ) − exp(−2Δ/τ): two first-order lags in series, so a rise goes on for a while
    noise

Each term has a size and a τ of its own. All are Markov in time, so `kalman` runs the process at a constant cost.
"""

from dataclasses import dataclass

import numpy as np

from softgauge.core.arrays import Floats, Mask

# The priors are log-normal, and matter while labels are few. Each has its centre here.
SIZES = {"gains": 0.4, "drift": 0.15, "curvature": 0.25, "bias": 0.3, "level": 0.3, "trend": 0.15, "noise": 0.3}
MEMORIES = {"drift": 100.0, "curvature": 1000.0, "bias": 3.0, "level": 100.0, "trend": 3.0}
LENGTH = 1.0
PRIOR_WIDTH, LENGTH_WIDTH, RELEVANCE_WIDTH = 1.2, 0.6, 1.0
FURTHEST = 5.0  # from a prior's centre, on the log scale
STEPS = 17  # of L-BFGS, before and after outliers are weighted down
OUTLYING = 2.0  # standard deviations, when a label is predicted from all the others
JITTER = 1e-6


@dataclass(frozen=True)
class Kernel:
    sizes: dict[str, float]  # standard deviations, in the labels' own
    memories: dict[str, float]  # each τ
    length: float
    relevance: Floats

    @classmethod
    def of(cls, logs: Floats) -> Kernel:
        sizes, memories, length, relevance = np.split(np.exp(logs), np.cumsum([len(SIZES), len(MEMORIES), 1]))
        return cls(
            sizes=dict(zip(SIZES, sizes.tolist(), strict=True)),
            memories=dict(zip(MEMORIES, memories.tolist(), strict=True)),
            length=float(length[0]),
            relevance=relevance,
        )


def matern(distance: Floats) -> Floats:
    """Of order 3/2. `distance` is in lengths, times √3."""
    return np.asarray((1 + distance) * np.exp(-distance))


def fit_kernel(inputs: Floats, times: Floats, labels: Floats, favoured: Mask) -> Kernel:
    """`times` are in usual intervals between labels. The `favoured` inputs are expected to matter more."""
    from scipy.optimize import minimize

    relevance = np.where(favoured, 1.0, np.exp(-1))
    relevance /= np.sqrt(max(int(favoured.sum()), 1) + (relevance[~favoured] ** 2).sum())
    centre = np.log(np.r_[list(SIZES.values()), list(MEMORIES.values()), LENGTH, relevance])
    width = np.r_[[PRIOR_WIDTH] * (len(SIZES) + len(MEMORIES)), LENGTH_WIDTH, [RELEVANCE_WIDTH] * len(relevance)]
    likelihood = MarginalLikelihood(inputs, times, labels)

    def posterior(logs: Floats) -> tuple[float, Floats]:
        loss, gradient = likelihood(logs)
        away = (logs - centre) / width
        return loss + float(away @ away) / 2, gradient + away / width

    logs, bounds = centre, np.column_stack([centre - FURTHEST, centre + FURTHEST])
    for _ in range(2):
        steps = {"maxfun": STEPS, "maxiter": STEPS}
        logs = minimize(posterior, logs, jac=True, method="L-BFGS-B", bounds=bounds, options=steps).x  # type: ignore[call-overload]
        likelihood.noisiness = np.maximum(2 * (likelihood.surprises / OUTLYING) ** 2 - 1, 1)
    return Kernel.of(logs)


class MarginalLikelihood:
    """Its negative logarithm, and the gradient by the logarithms of a `Kernel`'s values."""

    def __init__(self, inputs: Floats, times: Floats, labels: Floats) -> None:
        self._inputs, self._apart, self._labels = inputs, np.abs(times[:, None] - times), labels
        self.noisiness: Floats = np.ones(len(labels))  # times the noise's variance: this makes the tails heavy
        self.surprises: Floats = np.zeros(len(labels))  # of the last call

    def __call__(self, logs: Floats) -> tuple[float, Floats]:
        from scipy.linalg import lapack

        kernel, count = Kernel.of(logs), len(self._labels)
        variance = {name: size**2 for name, size in kernel.sizes.items()}
        # Bounded, since numbers close to underflow slow the processor a hundredfold.
        decay = {name: np.exp(np.maximum(self._apart * (-1 / tau), -40)) for name, tau in kernel.memories.items()}
        scaled = self._inputs * kernel.relevance
        products = scaled @ scaled.T
        norms = products.diagonal()
        distance = np.sqrt(np.maximum(norms[:, None] + norms - 2 * products, 0)) * (np.sqrt(3) / kernel.length)
        near, faster = np.exp(-np.minimum(distance, 40)) * decay["curvature"], decay["trend"] ** 2
        terms = {
            "gains": products,
            "drift": products * decay["drift"],
            "curvature": (1 + distance) * near,
            "bias": decay["bias"],
            "level": decay["level"],
            "trend": 2 * decay["trend"] - faster,
        }
        covariance = np.ones((count, count))
        for name, term in terms.items():
            covariance += variance[name] * term
        covariance.flat[:: count + 1] += variance["noise"] * self.noisiness + JITTER * covariance.diagonal()

        factor = lapack.dpotrf(covariance, lower=True)[0]
        inverse = lapack.dpotri(factor, lower=True)[0]
        inverse += np.tril(inverse, -1).T
        weights = inverse @ self._labels
        self.surprises = weights / np.sqrt(inverse.diagonal())
        loss = np.log(factor.diagonal()).sum() + weights @ self._labels / 2

        # The gradient by any value θ is half the sum of `pull` × ∂covariance/∂θ.
        pull = np.ascontiguousarray(inverse.T) - np.outer(weights, weights)
        by_size = [variance[name] * np.vdot(pull, term) for name, term in terms.items()]
        by_noise = variance["noise"] * pull.diagonal() @ self.noisiness
        aged, slopes = pull * self._apart, terms | {"trend": 2 * (decay["trend"] - faster)}
        by_memory = [variance[name] * np.vdot(aged, slopes[name]) / (2 * tau) for name, tau in kernel.memories.items()]
        curved = pull * near * (3 * variance["curvature"] / kernel.length**2)
        by_distance = curved.sum(axis=1) @ scaled**2 - ((curved @ scaled) * scaled).sum(axis=0)
        linear = pull * (variance["gains"] + variance["drift"] * decay["drift"])
        by_relevance = ((linear @ scaled) * scaled).sum(axis=0) - by_distance
        return float(loss), np.r_[by_size, by_noise, by_memory, by_distance.sum(), by_relevance]
