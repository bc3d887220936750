"""From a formula to a regression table and marginal effects, for an outcome of about 1%.

The data are from the RAND Health Insurance Experiment, as statsmodels ships them (Cameron and
Trivedi 2005). The event is a year with 20 or more visits to a doctor.
"""

import numpy as np
import statsmodels.api as sm
import statsmodels.formula.api as smf
from statsmodels.iolib.summary2 import summary_col

import plinkglm as plg

people = sm.datasets.randhie.load_pandas().data
people["frequent"] = (people["mdvis"] >= 20).astype(int)
print(f"{people['frequent'].sum()} events in {len(people):,} rows", end="\n\n")

# Chronic diseases, a physical limitation, the log coinsurance rate and an individual deductible.
formula = "frequent ~ disea + physlm + lncoins + idp"
scobit = plg.PowerLinkGLM.from_formula(formula, people, link="scobit").fit(cov_type="HC0")
print(scobit.summary(), end="\n\n")

# Keep every event and a tenth of the rest. The weights make the fit describe all the rows.
sample = people[(people["frequent"] == 1) | (np.random.default_rng(1).random(len(people)) < 0.1)]
sample = sample.assign(weight=np.where(sample["frequent"] == 1, 1, 10))
fits = {
    "statsmodels logit": smf.logit(formula, people).fit(disp=0),
    "Firth logit": plg.PowerLinkGLM.from_formula(formula, people, "logit").fit(penalty="firth"),
    "scobit": scobit,
    "down-sampled logit": plg.PowerLinkGLM.from_formula(
        formula, sample, "logit", sampling_weights="weight"
    ).fit(),
}
rows = {"N": lambda fit: f"{fit.nobs:,.0f}", "Pseudo R2": lambda fit: f"{fit.prsquared:.3f}"}
print(summary_col(list(fits.values()), model_names=list(fits), stars=True, info_dict=rows), "\n")

print("Does the plan matter?", scobit.wald_test("lncoins = 0, idp = 0"), end="\n\n")

# Coefficients change their scale with the link. Effects on the probability can be compared.
print(scobit.get_margeff(dummy=True).summary())
