"""Simulated groups, and integrals over their effects that share no code with the quadrature."""

import numpy as np
from scipy import integrate, special, stats

from plinkglm import PowerLinkGLMM


def panel(groups, size, link="PL", slopes=0, seed=0, **options):
    """Return the likelihood of logit data with a random intercept, under any link."""
    rng = np.random.default_rng(seed)
    group = np.repeat(np.arange(groups), size)
    exog = np.column_stack([np.ones(len(group)), rng.normal(size=(len(group), 2))])
    eta = exog @ [-0.7, 0.8, -0.4] + 1.5 * rng.normal(size=groups)[group]
    y = rng.logistic(size=len(group)) < eta
    return PowerLinkGLMM(y, exog, group, exog[:, : 1 + slopes], link, **options).likelihood


def point(likelihood, log_alpha=0.0, sd=1.5):
    """Return coordinates near the truth of `panel`."""
    regression = likelihood.regression
    theta = np.full(regression.size, 0.3)
    theta[:3] = -0.3, 0.8, -0.4
    theta[regression.span.start] = sd
    if regression.profiled is not None:
        theta[regression.profiled] = log_alpha
    return theta


def conditional(likelihood, theta, group):
    """Return a group's log likelihood as a function of ``u``, its predictor and its loadings."""
    regression = likelihood.regression
    rows = likelihood.rows.take(likelihood.rows.groups == group)
    family, alpha = regression.fixed.family, regression.alpha(theta[None])[0]
    eta, loads = (
        regression.linear(theta[None], rows)[0],
        rows.exog_re @ regression.root(theta[None])[0],
    )
    event = rows.response > 0

    def loglike(u):
        moved = eta + u @ loads.T
        return family.logcdf(moved[:, event], alpha).sum(1) + family.logsf(
            moved[:, ~event], alpha
        ).sum(1)

    return loglike, eta, loads


def by_tanh_sinh(likelihood, theta):
    """Integrate each group in one dimension with SciPy, between the points where links bend."""
    out = []
    for group in range(likelihood.regression.n_groups):
        loglike, eta, loads = conditional(likelihood, theta, group)
        ends = np.unique(np.r_[np.arange(-9, 10, 1.5), np.clip(-eta / loads[:, 0], -9, 9)])

        def density(u, loglike=loglike):
            return np.exp(loglike(u.reshape(-1, 1)).reshape(u.shape) - u**2 / 2) / np.sqrt(
                2 * np.pi
            )

        pieces = integrate.tanhsinh(density, ends[:-1], ends[1:], rtol=1e-8, minlevel=4, maxlevel=6)
        out.append(np.log(pieces.integral.sum()))
    return np.array(out)


def on_dense_grid(likelihood, theta, group, count, reach=6.0):
    """Return a product grid of ``u`` and the log of a group's mass at each point."""
    q, axis = likelihood.regression.covariance.dimension, np.linspace(-reach, reach, count)
    u = np.stack(np.meshgrid(*[axis] * q), axis=-1).reshape(-1, q)
    log_prior = stats.norm.logpdf(u).sum(axis=1) + q * np.log(axis[1] - axis[0])
    return u, conditional(likelihood, theta, group)[0](u) + log_prior


def by_dense_grid(likelihood, theta, count, reach=6.0):
    """Integrate each group on one fixed grid."""
    groups = range(likelihood.regression.n_groups)
    return np.array(
        [special.logsumexp(on_dense_grid(likelihood, theta, g, count, reach)[1]) for g in groups]
    )
