"""The logit, the power logit and its standardised form, on Bliss' beetles.

Tables 24 and 25 of de la Cruz Huayanay (2023), under that thesis' priors.
"""

import numpy as np
import pandas as pd
from _example import Example
from scipy.special import digamma, polygamma

import plinkglm as plg

example = Example(__doc__)
ess = 400 if example.quick else 20_000

beetles = plg.datasets.load_beetles()
# The published coefficients are for the log dose rescaled to [0, 1].
beetles["dose"] = (beetles["logdose"] - beetles["logdose"].min()) / np.ptp(beetles["logdose"])

table = plg.compare_links(
    "killed + survived ~ dose",
    beetles,
    links=["L", "PL", "SPL"],
    method="bayes",
    priors="huayanay2023",
    ess=ess,
    rng=1,
)
example.show("Table 24. Criteria", table[["DIC", "WAIC", "LOO", "EAIC", "EBIC", "IC"]], digits=2)

estimates = pd.concat({link: fit.summary_frame() for link, fit in table.fits.items()})
example.show("Table 25. Posteriors", estimates[["mean", "sd", "lower", "upper"]])

# The thesis subtracts the latent error's mean where SPL adds it, which moves only the intercept.
draws = table.fits["standardized_power_logit"].draws
mean = digamma(draws["alpha"]) - digamma(1)
sd = np.sqrt(polygamma(1, draws["alpha"]) + polygamma(1, 1))
intercept = draws["Intercept"] + 2 * mean / sd
example.show("SPL's intercept with the thesis' sign", intercept.agg(["mean", "std"]))

with example.figure("beetles", columns=3) as (left, middle, right):
    table.fits["logit"].plot_fit(ax=left).set_title("Logit")
    table.fits["power_logit"].plot_fit(ax=middle).set_title("Power logit")
    table.fits["power_logit"].plot_density("alpha", ax=right)

example.finish(f"481 beetles, 3 posteriors, ess={ess}")
