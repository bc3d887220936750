"""How often do the default 95% intervals cover alpha and the average marginal effects?

Six links on independent rows, and the mixed design of de la Cruz Huayanay (2023, section 4.3).
A checkpoint keeps the mixed design in a second file, whose name ends in ".mixed".
"""

import _panel
import numpy as np
import pandas as pd
from _example import Example
from scipy import optimize

import plinkglm as plg
from plinkglm import studies

ROWS, EVENT_RATE, LENGTH, SUBJECTS, ESS = 2000, 0.2, 1.5, 100, 500
# An even grid, because Gauss-Hermite nodes step over the sharp bend of a Cauchy link.
NODES = np.linspace(-7, 7, 1401)
WEIGHTS = np.exp(-(NODES**2) / 2)


def normal_mean(function, center, sd):
    """Average a function over a normal argument, and then over the centers."""
    return np.mean(function(np.add.outer(center, sd * NODES)) @ WEIGHTS) / WEIGHTS.sum()


def predictor(x, link, scale):
    """Return the true linear predictor, and the slope that all covariates share."""
    length = LENGTH
    if scale == "logit":
        length *= EVENT_RATE * (1 - EVENT_RATE) / link.inverse_deriv(link(EVENT_RATE))
    intercept = optimize.brentq(
        lambda center: normal_mean(link.inverse, center, length) - EVENT_RATE, -1e6, 1e6
    )
    slope = length / np.sqrt(x.shape[1])
    return intercept + slope * x.sum(axis=1), slope


def generate(rng, scale, link, alpha, coefficients):
    x, true = rng.normal(size=(ROWS, coefficients - 1)), plg.links.get_link(link, alpha)
    y = rng.binomial(1, true.inverse(predictor(x, true, scale)[0]))
    return pd.DataFrame(x).add_prefix("x").assign(y=y)


def truth(data, scale, link, alpha):
    x, true = data.drop(columns="y"), plg.links.get_link(link, alpha)
    eta, slope = predictor(x.to_numpy(), true, scale)
    return {"alpha": alpha} | {f"AME({name})": slope * true.inverse_deriv(eta).mean() for name in x}


def model(data, link, **_):
    return plg.PowerLinkGLM.from_formula(f"y ~ {' + '.join(data.columns[:-1])}", data, link)


def mixed_truth(data):
    """Return alpha and the effects on the probability with the random intercept integrated out."""
    true = _panel.TRUTH
    eta = true["Intercept"] + true["x"] * data["x"] + true["time"] * data["time"]
    link = plg.links.PowerLogit(true["alpha"])
    density = normal_mean(link.inverse_deriv, eta.to_numpy(), np.sqrt(true["variance"]))
    return {"alpha": true["alpha"]} | {f"AME({x})": true[x] * density for x in ("x", "time")}


def mixed_model(data, **_):
    return plg.PowerLinkGLMM.from_formula("y ~ x + time + (1 | subject)", data, "power_logit")


def alpha_interval(fit):
    return studies.shape(fit).loc[["alpha"]]


def coverage(study):
    """Return each cell's coverage in per cent, averaged over its effects.

    A Cauchy fit that is a step has no effects, and counts as failed in the second table.
    """
    rows = study.results.dropna(subset="estimand")
    rows = rows.assign(
        covered=100 * rows["truth"].between(rows["lower"], rows["upper"]),
        of=rows["estimand"].str.replace(r"\(x\d\)", "", regex=True),
    )
    cell = [*study.settings, "of", "model"]
    # The effects of one data set are dependent, so the error is taken over whole replications.
    shares = rows.groupby([*cell, "replication"], sort=False)["covered"].mean()
    shares = shares.unstack()
    table = pd.DataFrame({"coverage": shares.mean(axis=1), "mcse": shares.sem(axis=1, ddof=0)})
    return table.unstack(["of", "model"], sort=False)


def run(example, build, generate, truth, scenarios, suffix=""):
    ess = 100 if example.quick else ESS
    study = studies.run_study(
        generate,
        {
            "ML": lambda data, **cell: build(data, **cell).fit(),
            "Bayes": lambda data, rng, **cell: build(data, **cell).fit_bayes(ess=ess, rng=rng),
        },
        example.replications,
        scenarios=scenarios,
        truth=truth,
        estimands=[alpha_interval, studies.marginal_effects],
        rng=1,
        checkpoint=example.checkpoint and example.checkpoint + suffix,
    )
    table = coverage(study)
    example.show("Coverage of 95% intervals, in per cent", table, digits=1)
    columns = ["median_bias", "median_width", "failed", "unconverged", "warned"]
    summary = study.summary().query("estimand in ['alpha', 'AME(x0)', 'AME(x)', 'AME(time)']")
    example.show("Widths and failures", summary[columns])
    return table["coverage"]


if __name__ == "__main__":
    example = Example(__doc__, replications=200)
    cells = {
        "scale": ["link"],  # Or "logit", for slopes of that length on the logit scale.
        "link": ["PL"] if example.quick else ["PL", "RPL", "PN", "RPN", "PC", "RPC"],
        "alpha": [0.4, 3],
        "coefficients": [2, 10],
    }
    shares = run(example, model, generate, truth, cells)
    panel = {"subjects": [30 if example.quick else SUBJECTS]}
    run(example, mixed_model, _panel.generate, mixed_truth, panel, ".mixed")

    with example.figure("study_coverage", rows=2) as axes:
        for ax, name in zip(axes, ["alpha", "AME"], strict=True):
            shares[name].droplevel("scale").plot.bar(ax=ax, title=name, ylabel="Coverage, per cent")
            ax.axhline(95, color="black", linewidth=0.8)
    example.finish(f"{example.replications} replications of {cells} and {panel}")
