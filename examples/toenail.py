"""Compare two treatments of toenail infection, with a random intercept for each patient.

The data are those of De Backer et al. (1998): up to seven visits of 294 patients.
"""

import pandas as pd

import plinkglm as plg

toenail = plg.datasets.load_toenail()
formula = "severe ~ treatment * time + (1 | patient)"

logit = plg.PowerLinkGLMM.from_formula(formula, toenail, link="logit").fit()
print(logit.summary(), end="\n\n")
print(f"Do patients differ? p = {logit.test_zero_variance().pvalue:.2g}", end="\n\n")

# Maximum likelihood would send alpha to its lower bound here. The prior keeps it inside.
model = plg.PowerLinkGLMM.from_formula(formula, toenail, link="power_logit")
posterior = model.fit_bayes(rng=1)
print(posterior.summary(), end="\n\n")

print("The share of patients with a severe infection, by month:")
visits = pd.MultiIndex.from_product(
    [toenail["treatment"].unique(), [0, 3, 6, 12]], names=["treatment", "time"]
)
shares = posterior.get_prediction(visits.to_frame(), level="marginal")
print(shares.summary_frame().round(3), end="\n\n")

print("The patients most prone to it:")
print(posterior.random_effects.nlargest(3, "Intercept").round(1))
