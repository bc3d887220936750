"""Can classification metrics tell the true link, a power cauchit, from a logit?

Section 3.3 of de la Cruz Huayanay (2023): Tables 10 and 11, and Figures 8 and 9.
"""

import pandas as pd
from _example import Example

import plinkglm as plg
from plinkglm import studies

example = Example(__doc__, replications=100)
sizes, ess = ([500], 100) if example.quick else ([5000, 10_000], 400)


def generate(rng, n, alpha):
    x = rng.normal(size=n)
    p = plg.links.PowerCauchit(alpha).inverse(-0.5 + 1.5 * x)
    return pd.DataFrame({"x": x, "y": rng.binomial(1, p)})


def posterior(link):
    def fit(data, rng):
        model = plg.PowerLinkGLM.from_formula("y ~ x", data, link)
        return model.fit_bayes("huayanay2023", ess=ess, rng=rng)

    return fit


study = studies.run_study(
    generate,
    {link: posterior(link) for link in ["power_cauchit", "logit"]},
    example.replications,
    scenarios={"alpha": [3, 0.25], "n": sizes},
    estimands=studies.classification,
    rng=1,
    checkpoint=example.checkpoint,
)

# With one covariate both links rank the rows alike, so each one's best threshold gives the same
# confusion matrix. Only log_loss and brier, which score the probabilities, can differ.
table = study.compare("power_cauchit", "logit").unstack(["alpha", "n"])
example.show("Table 10. Kolmogorov-Smirnov tests", table[["ks_statistic", "ks_pvalue"]])
example.show("Table 11. Shares of wins for the true link, and of ties", table[["wins", "ties"]], 2)
example.show("Fits in doubt", study.summary()[["failed", "unconverged"]].max())

with example.figure("study_metrics", columns=3) as axes:
    for ax, metric in zip(axes, ["AUC", "KAPPA", "log_loss"], strict=True):
        study.plot_ecdf(metric, alpha=3, n=sizes[0], ax=ax)

example.finish(f"{example.replications} replications of 2 alphas, n in {sizes}, ess={ess}")
