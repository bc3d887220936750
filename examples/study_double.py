"""How many rows does a double GLM need to estimate its mean, and how many for its dispersion?

The simulation study of Almeida and Almeida (2023), with REML beside their maximum likelihood.
They do not give the covariates' distribution. Uniform ones reproduce their errors.
"""

import numpy as np
import pandas as pd
from _example import Example

import plinkglm as plg
from plinkglm import studies

example = Example(__doc__, replications=1000)
sizes = [100, 500] if example.quick else [30, 100, 500, 1000]
BETA = {"Intercept": 5, "x1": 0, "x2": 2, "x3": 3}
GAMMA = {"disp_Intercept": 2, "disp_x1": 3, "disp_x2": 0, "disp_x3": 0}


def generate(rng, n, family):
    data = pd.DataFrame(rng.uniform(size=(n, 3)), columns=["x1", "x2", "x3"])
    design = np.column_stack([np.ones(n), data])
    eta, precision = design @ list(BETA.values()), np.exp(design @ list(GAMMA.values()))
    if family == "gaussian":
        return data.assign(y=rng.normal(eta, precision**-0.5))
    return data.assign(y=rng.gamma(precision, np.exp(eta) / precision))


def model(data, family):
    return plg.DoubleGLM.from_formula(
        "y ~ x1 + x2 + x3", data, "~ x1 + x2 + x3", family=family, dispersion_link="log_precision"
    )


study = studies.run_study(
    generate,
    {
        "ML": lambda data, family: model(data, family).fit(),
        "REML": lambda data, family: model(data, family).fit(reml=True),
    },
    example.replications,
    scenarios={"family": ["gaussian", "gamma"], "n": sizes},
    truth=BETA | GAMMA,
    rng=1,
    checkpoint=example.checkpoint,
)

summary = study.summary()
mse = (summary["rmse"] ** 2).unstack("n")
example.show("Mean squared error", mse)
example.show("Coverage of 95% intervals", summary["coverage"].unstack("n"))
example.show("Fits in doubt", summary[["failed", "unconverged"]].groupby("n").max())

with example.figure("study_double", columns=2, sharey=True) as axes:
    for ax, family in zip(axes, ["gaussian", "gamma"], strict=True):
        for method, name in [("ML", "disp_x1"), ("REML", "disp_x1"), ("ML", "x1")]:
            ax.loglog(mse.loc[family, method, name], "o-", label=f"{name}, {method}")
        ax.set(title=family, xlabel="Rows", ylabel="Mean squared error")
    axes[0].legend()

example.finish(f"{example.replications} replications of 2 families and 2 methods, n in {sizes}")
