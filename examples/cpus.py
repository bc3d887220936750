"""Model the mean and the dispersion of processor performance, choosing the terms of both.

The application of Almeida and Almeida (2023). Their figures are those of the data without its
first row, so this script leaves that row out too, and puts it back at the end.
"""

import pandas as pd
from _example import Example

import plinkglm as plg

example = Example(__doc__)
all_cpus = plg.datasets.load_cpus()
cpus = all_cpus.iloc[1:]
TERMS = "syct + mmin + mmax + cach + chmin + chmax"
# Family, link of the mean, and link of the dispersion.
CHOICES = [
    ("gaussian", "identity", "log_sigma"),
    ("inverse_gaussian", "log", "inverse_sigma"),
    ("inverse_gaussian", "log", "log_sigma"),
    ("inverse_gaussian", "identity", "log_sigma"),
    ("gamma", "log", "log_sigma"),
    ("gamma", "log", "inverse_sigma"),
]
PUBLISHED = ("syct + mmin + mmax + cach", "mmax + chmax", *CHOICES[1])


def model(mean, dispersion, family, link, dispersion_link, data=cpus):
    return plg.DoubleGLM.from_formula(
        f"perf ~ {mean}",
        data,
        dispersion_formula=f"~ {dispersion}",
        family=family,
        link=link,
        dispersion_link=dispersion_link,
    )


selected = {
    choice: plg.stepwise(model(TERMS, TERMS, *choice), direction="forward", criterion="bic")
    for choice in (CHOICES[:2] if example.quick else CHOICES)
}
last_steps = pd.DataFrame({choice: fit.path.iloc[-1] for choice, fit in selected.items()}).T
example.show("Forward selection by BIC", last_steps[["bic", "formula", "dispersion_formula"]], 2)

published = model(*PUBLISHED).fit()
example.show("The published model", published.summary())
example.show("Is its dispersion constant?", published.test_constant_dispersion())

influence = published.submodel_influence("dispersion").set_axis(cpus["name"])
example.show("The processors that move its dispersion most", influence.nlargest(3, "displacement"))

fits = {
    "Gaussian": model(TERMS, "1", *CHOICES[0]).fit(),
    "Double Gaussian": selected[CHOICES[0]],
    "Double inverse Gaussian": published,
}
simulations = 39 if example.quick else 999
with example.figure("cpus", columns=3) as axes:
    for ax, (name, fit) in zip(axes, fits.items(), strict=True):
        envelope = fit.envelope("quantile", simulations=simulations, rng=1)
        example.show(f"{name}, BIC {fit.bic:.1f}", envelope)
        envelope.plot(ax=ax).set_title(name)

example.show("The published model on all 209 rows", model(*PUBLISHED, all_cpus).fit().summary())
example.finish(f"208 processors, {len(selected)} searches, 3 envelopes of {simulations} refits")
