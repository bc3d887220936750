"""A simulated panel of firms and years, and each of the models on it."""

import numpy as np
import pandas as pd

import plinkglm as plg


def panel(firms=40, years=10, seed=7, firm_sd=0.8):
    """Return a binary ``y`` from a power logit and a continuous ``v``, with firm effects."""
    rng = np.random.default_rng(seed)
    firm, year = np.divmod(np.arange(firms * years), years)
    x = rng.normal(size=len(firm)) + rng.normal(size=firms)[firm]
    z, g = rng.normal(size=len(firm)), rng.choice(list("abc"), len(firm))
    eta = -1 + 1.5 * x + 0.5 * (g == "b") + firm_sd * rng.normal(size=firms)[firm]
    columns = {"firm": firm, "year": year, "x": x, "z": z, "g": g}
    columns["y"] = (rng.random(len(firm)) < (1 + np.exp(-eta)) ** -0.7).astype(int)
    columns["v"] = eta + np.exp(0.3 * z) * rng.normal(size=len(firm))
    return pd.DataFrame(columns | {"w": rng.integers(1, 5, len(firm))})


def glm(data, terms="x + g", link="logit", **options):
    return plg.PowerLinkGLM.from_formula(f"y ~ {terms}", data, link, **options)


def power(data, terms="x + g", **options):
    return glm(data, terms, "power_logit", **options)


def scaled(data, terms="x + g", **options):
    return glm(data, terms, "probit", scale_formula="~ z", **options)


def mixed(data, terms="x + g", link="logit", **options):
    return plg.PowerLinkGLMM.from_formula(f"y ~ {terms} + (1 | firm)", data, link, **options)


def double(data, terms="x + g", dispersion="~ z", **options):
    return plg.DoubleGLM.from_formula(f"v ~ {terms}", data, dispersion, **options)
