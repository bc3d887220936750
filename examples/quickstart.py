"""Fit a power logit to Bliss' beetles by maximum likelihood, then sample its posterior."""

import plinkglm as plg

beetles = plg.datasets.load_beetles()
model = plg.PowerLinkGLM.from_formula("killed + survived ~ logdose", beetles, link="power_logit")

fit = model.fit()
print(fit.summary(), end="\n\n")

posterior = fit.refine(rng=1)
print(posterior.summary(), end="\n\n")
print(posterior.criteria().round(1).to_string())
