"""Does it matter whether the power logit is standardised?

Section B.4.3 and Table 23 of de la Cruz Huayanay (2023).
"""

import numpy as np
import pandas as pd
from _example import Example
from scipy.special import digamma, polygamma

import plinkglm as plg
from plinkglm import studies

example = Example(__doc__, replications=100)
n, ess = (500, 100) if example.quick else (2500, 2000)
ALPHA, SLOPE = 2.0, 1.0

# The thesis subtracts the latent error's mean where SPL adds it. This shift gives the same data.
shift = 2 * (digamma(ALPHA) - digamma(1)) / np.sqrt(polygamma(1, ALPHA) + polygamma(1, 1))
INTERCEPT = {"SPL": 0.25 - shift, "PL": 0.25}


def generate(rng, source):
    x = rng.normal(size=n)
    p = plg.links.get_link(source, ALPHA).inverse(INTERCEPT[source] + SLOPE * x)
    return pd.DataFrame({"x": x, "y": rng.binomial(1, p)})


def truth(data, source):
    density = plg.links.get_link(source, ALPHA).inverse_deriv(INTERCEPT[source] + SLOPE * data["x"])
    effect = SLOPE * density.mean()
    return {"Intercept": INTERCEPT[source], "x": SLOPE, "alpha": ALPHA, "AME(x)": effect}


def posterior(link):
    def fit(data, rng):
        model = plg.PowerLinkGLM.from_formula("y ~ x", data, link)
        return model.fit_bayes("huayanay2023", ess=ess, rng=rng)

    return fit


def posterior_means(fit):
    return fit.summary_frame().rename(columns={"mean": "estimate"})


study = studies.run_study(
    generate,
    {link: posterior(link) for link in ["L", "PL", "SPL"]},
    example.replications,
    scenarios={"source": ["SPL", "PL"]},
    truth=truth,
    estimands=[posterior_means, studies.marginal_effects],
    rng=1,
    checkpoint=example.checkpoint,
)

# A coefficient has its true value only under the link that made the data. The average marginal
# effect means the same under every link.
columns = ["truth", "mean", "sd", "rmse", "coverage", "failed", "unconverged"]
example.show("Table 23. Posterior means", study.summary()[columns], digits=4)

with example.figure("study_standardized", columns=2) as (left, right):
    study.plot_ecdf("x", source="SPL", ax=left)
    study.plot_ecdf("AME(x)", source="SPL", ax=right)

example.finish(f"{example.replications} replications of 2 sources and 3 links, n={n}, ess={ess}")
