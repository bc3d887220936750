"""Model the mean and the dispersion of processor performance, as Almeida and Almeida (2023) do."""

import itertools

import pandas as pd

import plinkglm as plg

cpus = plg.datasets.load_cpus()


def model(family, link, dispersion_link):
    return plg.DoubleGLM.from_formula(
        "perf ~ syct + mmin + mmax + cach",
        cpus,
        dispersion_formula="~ mmax + chmax",
        family=family,
        link=link,
        dispersion_link=dispersion_link,
    )


fits, reasons = {}, {}
for choice in itertools.product(
    ["gaussian", "gamma", "inverse_gaussian"],
    ["log", "identity", "inverse"],
    ["log_sigma", "sigma", "inverse_sigma"],
):
    try:
        fits[choice] = model(*choice).fit()
    except plg.IdentificationError as error:
        reasons[choice] = error

bic = pd.Series({choice: fit.bic for choice, fit in fits.items()})
print("BIC by family, mean link and dispersion link")
print(bic.unstack().round(1).to_string(na_rep="none"), end="\n\n")
for choice, reason in reasons.items():
    print(f"{', '.join(choice)}: {reason}", end="\n\n")

best = fits[bic.idxmin()]
print(best.summary(), end="\n\n")
print(best.test_constant_dispersion(), end="\n\n")

print("The processors that move the dispersion most")
influence = best.submodel_influence("dispersion").set_axis(cpus["name"])
print(influence.nlargest(3, "displacement").round(2).to_string(), end="\n\n")

print("Predicted performance, with 95% intervals for the mean and for a new processor")
some = cpus.set_index("name").iloc[[1, 50, 150]]
print(best.get_prediction(some).summary_frame().round(1).to_string(), end="\n\n")

posterior = best.refine(rng=1)
print(posterior.summary(), end="\n\n")
print(posterior.predict_quantiles(some).round(1).to_string())
