"""Does the prior on a random intercept's variance matter, with 500 subjects?

Section 4.3.1 and Table 16 of de la Cruz Huayanay (2023).
"""

from _example import Example
from _panel import TRUTH, generate, posterior, posterior_means

import plinkglm as plg
from plinkglm import studies

example = Example(__doc__, replications=100)
subjects, ess = (30, 100) if example.quick else (500, 200)

models = {
    prior: posterior("power_logit", plg.Priors(base="huayanay2023", cov_re=prior), ess)
    for prior in ["inverse_gamma", "pareto", "log_uniform"]
}
study = studies.run_study(
    generate,
    models,
    example.replications,
    scenarios={"subjects": [subjects]},
    truth=TRUTH,
    estimands=[posterior_means, studies.criteria],
    rng=1,
    checkpoint=example.checkpoint,
)

summary = study.summary().loc[subjects]
columns = ["truth", "mean", "bias_mcse", "rmse", "rmse_mcse", "coverage", "failed", "unconverged"]
example.show("Table 16. Posterior means", summary.dropna(subset="truth")[columns])
example.show("Table 16. Criteria", summary.loc[summary["truth"].isna(), "mean"].unstack(), digits=1)

with example.figure("study_mixed_priors", columns=2) as (left, right):
    study.plot_ecdf("variance", ax=left)
    study.plot_ecdf("alpha", ax=right)

example.finish(f"{example.replications} replications of 3 priors, {subjects} subjects, ess={ess}")
