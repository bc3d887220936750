"""Small posteriors, and answers for them that owe nothing to the sampler."""

import numpy as np
from scipy import special

from plinkglm.arrays import Rows
from plinkglm.bayes.priors import build_prior
from plinkglm.datasets import load_beetles
from plinkglm.likelihoods.binary import BinaryLikelihood
from plinkglm.links import get_link


def problem(x, y, link="PL", priors=None, *, trials=None, alpha=None):
    """Return a likelihood and its prior. The coefficients are called x0 (the intercept), x1, ..."""
    exog = np.column_stack([np.ones(len(y)), x]).astype(float)
    rows = Rows(exog=exog, endog=np.asarray(y, dtype=float), trials=trials)
    likelihood = BinaryLikelihood.build(get_link(link).family, alpha, rows)
    names = [*(f"x{j}" for j in range(exog.shape[1])), "log_alpha"]
    return likelihood, build_prior(priors, likelihood.regression, names)


def beetles(link="PL", priors=None, design=lambda dose: dose, alpha=None):
    """Bliss' beetles, with the log dose rescaled to [0, 1]."""
    data = load_beetles()
    dose = (data["logdose"] - data["logdose"].min()) / np.ptp(data["logdose"])
    trials = (data["killed"] + data["survived"]).to_numpy(float)
    return problem(design(dose), data["killed"], link, priors, trials=trials, alpha=alpha)


def logistic_data(rows, slopes, intercept=-1.0, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, len(slopes)))
    return x, rng.random(rows) < special.expit(intercept + x @ slopes)


def four_events(seed, slope, rows=200):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    latent = slope * x + rng.logistic(size=rows)
    return x, latent >= np.sort(latent)[-4]


def cells(lower, upper, count):
    """Return the edges of equal cells."""
    return np.linspace(lower, upper, count + 1)


def wide_cells(center, scale, reach, count):
    """Return the edges of cells that are ``scale``-sized near the centre, and grow outwards."""
    return center + scale * np.sinh(cells(-1, 1, count) * np.arcsinh(reach / scale))


def integrate(log_density, *edges):
    """Return the mass of each slice of a grid, axis by axis, by the midpoint rule."""
    points = np.stack(np.meshgrid(*((e[1:] + e[:-1]) / 2 for e in edges), indexing="ij"), axis=-1)
    volume = np.prod(np.meshgrid(*map(np.diff, edges), indexing="ij"), axis=0)
    mass = volume * special.softmax(log_density(points.reshape(-1, len(edges)))).reshape(
        volume.shape
    )
    mass /= mass.sum()
    return [
        np.moveaxis(mass, axis, 0).reshape(mass.shape[axis], -1).sum(1) for axis in range(mass.ndim)
    ]


def cdf_gap(draws, log_density, *edges):
    """Return the largest gap between the draws' marginal cdfs and those of a grid."""
    gaps = []
    for column, edge, mass in zip(draws.T, edges, integrate(log_density, *edges), strict=True):
        gaps.append(np.abs((column[:, None] <= edge[1:]).mean(axis=0) - mass.cumsum()).max())
    return max(gaps)
