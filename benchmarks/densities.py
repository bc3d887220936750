"""The posteriors that the peers sample, under plinkglm's default priors and in its coordinates.

A `Problem` holds the data of a program in ``stan/``, and the same log density in Python. That is
written once, on unconstrained coordinates, for whichever array library ``xp`` stands for: JAX under
NumPyro, PyTensor under nutpie, and NumPy to turn their draws into parameters.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, special

import plinkglm as plg
from plinkglm.likelihoods.whitening import Whitening

_BASELINES = ["power_logit", "power_probit", "power_cauchit"]


class Problem(NamedTuple):
    """A posterior, as Stan and as the other samplers take it."""

    program: str
    data: dict[str, Any]
    #: The variables of the Stan program that make up plinkglm's parameters.
    variables: list[str]
    #: The number of unconstrained coordinates.
    size: int
    #: ``density(xp, point)`` returns the log density, and the parameters as a list of vectors.
    density: Callable
    #: Whether to adapt a dense metric, which random effects make too large.
    dense: bool = True


def problem(model):
    """Return the posterior of one of plinkglm's models."""
    return _double(model) if isinstance(model, plg.DoubleGLM) else _binary(model)


def _student(xp, values, scale):
    return -2 * xp.sum(xp.log1p((values / scale) ** 2 / 3))


def _log_cdf(xp, z, link):
    if link == "power_logit":
        return -xp.softplus(-z)
    if link == "power_probit":
        return xp.log(0.5 * xp.erfc(-z / np.sqrt(2)))
    return xp.log(0.5 + xp.arctan(z) / np.pi)


def _quantile_and_density(xp, level, link):
    if link == "power_logit":
        return xp.log(level) - xp.log1p(-level), level * (1 - level)
    if link == "power_probit":
        q = np.sqrt(2) * xp.erfinv(2 * level - 1)
        return q, xp.exp(-(q**2) / 2) / np.sqrt(2 * np.pi)
    q = xp.tan(np.pi * (level - 0.5))
    return q, 1 / (np.pi * (1 + q**2))


def _binary(model):
    rows, link = model.inputs.rows, model.link.name
    whitening = Whitening.fit(rows.exog, rows.sizes)
    p, q = len(whitening), 0 if rows.groups is None else rows.exog_re.shape[1]
    groups = model.n_groups if q else 0
    data = {"p": p, "whiten": whitening.matrix, "baseline": _BASELINES.index(link) + 1}
    data["prior_scale"] = np.where(whitening.is_binary, 5 * whitening.scale, 2.5)
    for side, counts in {"events": rows.response, "nonevents": rows.sizes - rows.response}.items():
        kept = counts > 0
        data |= {side: rows.exog[kept], f"n_{side}": kept.sum(), f"{side}_count": counts[kept]}
        if q:
            data |= {f"{side}_group": rows.groups[kept] + 1, f"{side}_z": rows.exog_re[kept, -1]}
    if q:
        data |= {"q": q, "n_groups": groups, "probit": int(link == "power_probit")}
        data["spread"] = np.array([1.0, rows.exog_re[:, -1].std()][:q])
    rate = (rows.response.sum() + 0.5) / (rows.sizes.sum() + 1)
    named = p + 1 + q * (q + 1) // 2

    def density(xp, point):
        log_alpha = 2 * xp.tanh(point[p] / 2)
        total = _student(xp, point[:p], data["prior_scale"]) + xp.log1p(-(log_alpha**2) / 4)
        alpha = xp.exp(log_alpha)
        level = rate ** (1 / alpha)
        center, height = _quantile_and_density(xp, level, link)
        unit = (1 - rate) * level / (alpha * height)
        beta = unit * xp.dot(data["whiten"], point[:p]) + center * np.eye(p)[0]
        params = [beta, log_alpha[None]]
        eta = {side: xp.dot(data[side], beta) for side in ("events", "nonevents")}
        if q:
            log_sd, u = point[p + 1 : p + 1 + q], point[named : named + groups]
            total += _student(xp, xp.exp(log_sd), 2.5) + xp.sum(log_sd)
            total -= xp.sum(point[named:] ** 2) / 2
            params.append(sd := unit * xp.exp(log_sd) / data["spread"])
            for side in eta:
                eta[side] += (sd[0] * u)[data[f"{side}_group"] - 1]
        if q == 2:
            rho = xp.tanh(point[named - 1])
            total += 2 * xp.log1p(-(rho**2))  # LKJ(2), and the Jacobian.
            params.append(rho[None])
            slope = sd[1] * (rho * u + xp.sqrt(1 - rho**2) * point[named + groups :])
            for side in eta:
                eta[side] += data[f"{side}_z"] * slope[data[f"{side}_group"] - 1]
        event, nonevent = (alpha * _log_cdf(xp, z, link) for z in eta.values())
        # The floor keeps a probability that has rounded to 1 from spoiling the gradient.
        nonevent = xp.log(-xp.expm1(nonevent - 1e-300))
        total += xp.sum(data["events_count"] * event) + xp.sum(data["nonevents_count"] * nonevent)
        return total, params

    program = "power_link_mixed" if q else "power_link"
    variables = ["beta", "log_alpha", "sigma", "correlation"][: 2 + q]
    return Problem(program, data, variables, named + q * groups, density, dense=not q)


def _double(model):
    y, x, z = model.endog, model.exog, model.inputs.rows.exog_scale
    p, q, log_y = x.shape[1], z.shape[1], np.log(y)
    to_beta, to_gamma = (Whitening.fit(design, np.ones(len(y))).matrix for design in (x, z))
    # The priors are centred on the fit with intercepts alone.
    gap = np.log(y.mean()) - log_y.mean()
    shape = optimize.brentq(lambda a: np.log(a) - special.digamma(a) - gap, 1e-3, 1e6)

    def density(xp, point):
        beta = xp.dot(to_beta * log_y.std(), point[:p]) + np.log(y.mean()) * np.eye(p)[0]
        gamma = xp.dot(to_gamma, point[p:]) - np.log(shape) * np.eye(q)[0]
        log_shape, log_ratio = -xp.dot(z, gamma), -xp.dot(x, beta) + log_y
        shapes = xp.exp(log_shape)
        terms = shapes * (log_shape + log_ratio - xp.exp(log_ratio)) - xp.gammaln(shapes)
        return xp.sum(terms) + _student(xp, point, 2.5), [beta, gamma]

    data = {"n": len(y), "p": p, "q": q, "y": y, "x": x, "z": z}
    return Problem("double_gamma", data, ["beta", "gamma"], p + q, density)
