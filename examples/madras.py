"""Symptoms of schizophrenia, month by month, with a random intercept for each patient.

Tables 17 to 19 and Figures 13 to 15 of de la Cruz Huayanay (2023). That thesis' priors allow no
variance above 1, so the chosen formula is also fitted under plinkglm's default priors.
"""

import pandas as pd
from _example import Example

import plinkglm as plg

example = Example(__doc__)
links = ["L", "PN"] if example.quick else ["L", "N", "C", "PL", "PN", "PC", "RPL", "RPN", "RPC"]
ess = 100 if example.quick else 2000
PRIORS = {"thesis": "huayanay2023", "default": None}
FORMULAS = {
    1: "resp ~ gender + month + (1 | id)",
    2: "resp ~ 0 + gender + month + (1 | id)",
    3: "resp ~ gender + month + I(month**2) + (1 | id)",
    4: "resp ~ 0 + gender + month + I(month**2) + (1 | id)",
}
CRITERIA = ["DIC", "WAIC", "LOO", "EAIC", "EBIC", "IC"]
INFLUENTIAL = [654, 804, 247, 898, 834]

madras = example.read("madras.csv", "BData4.csv from github.com/aldehu/datas")
madras.index += 1  # The thesis counts rows from 1.


def describe(posterior):
    """Summarise the draws, with the variance that the thesis reports."""
    draws = posterior.draws.assign(variance=posterior.draws["sd(id)"] ** 2)
    table = draws.drop(columns=["sd(id)", "log_alpha"]).describe(percentiles=[0.025, 0.975])
    return table.loc[["mean", "std", "2.5%", "97.5%"]].T


# Which link, and which formula?
cases = [(1, "thesis"), (1, "default"), (2, "thesis"), (3, "thesis"), (4, "thesis")]
power_probit = {}
for model, prior in cases[:2] if example.quick else cases:
    table = plg.compare_links(
        FORMULAS[model], madras, links, method="bayes", priors=PRIORS[prior], ess=ess, rng=1
    )
    table["variance"] = pd.Series({link: fit.cov_re.iloc[0, 0] for link, fit in table.fits.items()})
    columns = [*CRITERIA, "delta_LOO_se", "max_pareto_k", "variance", "converged"]
    example.show(f"Table 17. Model {model}, {prior} priors", table[columns], digits=2)
    power_probit[model, prior] = table.fits["power_probit"]

estimates = pd.concat({case: describe(posterior) for case, posterior in power_probit.items()})
example.show("Table 18. The power probit, by model and priors", estimates)

# Does model 1 with the power probit fit, and which visits move it most?
for prior in PRIORS:
    posterior = power_probit[1, prior]
    check = posterior.predictive_check(["mean", "std"], rng=1)
    envelope = posterior.envelope("quantile", rng=1)
    influence = posterior.get_influence()
    example.show(f"Predictive p-values, {prior} priors", check.pvalues, digits=2)
    example.show(f"Quantile residuals, {prior} priors", envelope)
    example.show(f"Most influential rows, {prior} priors", influence.largest(6))

    with example.figure(f"madras_{prior}", rows=2, columns=2) as axes:
        check.plot("mean", ax=axes[0, 0])
        check.plot("std", ax=axes[0, 1])
        envelope.plot(ax=axes[1, 0])
        influence.plot(ax=axes[1, 1])

# The changes are small, so they need more draws to stand out from Monte Carlo error.
means = pd.DataFrame()
for count in [0, 5] if example.quick else range(6):
    model = plg.PowerLinkGLMM.from_formula(FORMULAS[1], madras.drop(INFLUENTIAL[:count]), "PN")
    posterior = model.fit_bayes("huayanay2023", ess=ess if example.quick else 5 * ess, rng=1)
    means[count] = describe(posterior)["mean"]
example.show(f"Table 19. Means without the first few of rows {INFLUENTIAL}", means.T)
example.show("The same as changes, in per cent", 100 * (means.T / means[0] - 1), digits=1)

example.finish(f"{len(madras)} visits, {len(power_probit)} tables of {len(links)} links, ess={ess}")
