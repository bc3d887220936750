"""What do nine links estimate from longitudinal data that a power logit made?

Section 4.3.2 of de la Cruz Huayanay (2023): Tables 20 to 22, and Figure 11.
"""

import numpy as np
from _example import Example
from _panel import TRUTH, generate, posterior, posterior_means
from scipy import stats

import plinkglm as plg
from plinkglm import studies

example = Example(__doc__, replications=100)
links = ["L", "PL"] if example.quick else ["L", "N", "C", "PL", "PN", "PC", "RPL", "RPN", "RPC"]
sizes, ess = ([30, 60], 100) if example.quick else ([100, 250, 500], 200)

# The thesis' Pareto prior is almost flat in the log variance below 0, with 99% of its mass below
# -10. On small panels the posterior follows it there, so this cuts that part off.
priors = plg.Priors(base="huayanay2023", cov_re=stats.loguniform(np.exp(-10), 1))

study = studies.run_study(
    generate,
    {link: posterior(link, priors, ess) for link in links},
    example.replications,
    scenarios={"subjects": sizes},
    truth=TRUTH,
    estimands=posterior_means,
    rng=1,
    checkpoint=example.checkpoint,
)

# Each link has its own scale, so under any but PL the "bias" is mostly a change of units.
summary = study.summary()
columns = ["truth", "mean", "bias", "bias_mcse", "sd", "rmse", "coverage", "failed", "unconverged"]
example.show("Tables 20 to 22. Posterior means", summary[columns])

with example.figure("study_mixed_links", columns=3) as axes:
    for ax, name in zip(axes, ["Intercept", "x", "variance"], strict=True):
        rmse = summary["rmse"].xs(name, level="estimand").unstack("subjects")
        rmse.plot.bar(ax=ax, title=name, xlabel="Link", ylabel="RMSE", rot=0, legend=name == "x")

example.finish(
    f"{example.replications} replications of {len(links)} links, subjects in {sizes}, ess={ess}"
)
