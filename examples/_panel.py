"""The mixed design of de la Cruz Huayanay (2023, section 4.3), which two studies share."""

import numpy as np
import pandas as pd

import plinkglm as plg

TRUTH = {"Intercept": 1.5, "x": -0.5, "time": -0.25, "variance": 0.25, "alpha": 4.0}


def generate(rng, subjects):
    """Draw ten visits of each subject from a power logit with a random intercept."""
    subject, time = np.divmod(np.arange(10 * subjects), 10)
    x = rng.normal(size=len(time))
    effects = rng.normal(scale=np.sqrt(TRUTH["variance"]), size=subjects)
    eta = TRUTH["Intercept"] + TRUTH["x"] * x + TRUTH["time"] * time + effects[subject]
    y = rng.binomial(1, plg.links.PowerLogit(TRUTH["alpha"]).inverse(eta))
    return pd.DataFrame({"subject": subject, "time": time, "x": x, "y": y})


def posterior(link, priors, ess):
    """Return a function that samples this model's posterior, as a study calls it."""

    def fit(data, rng):
        model = plg.PowerLinkGLMM.from_formula("y ~ x + time + (1 | subject)", data, link)
        # The cap keeps one hard data set from holding up the study, which counts it unconverged.
        return model.fit_bayes(priors, ess=ess, max_draws=20 * ess, rng=rng, progress=False)

    return fit


def posterior_means(fit):
    """Return the mean and the 95% interval of each parameter that the thesis reports."""
    draws = fit.draws.assign(variance=fit.draws["sd(subject)"] ** 2).filter(TRUTH)
    return pd.DataFrame(
        {"estimate": draws.mean(), "lower": draws.quantile(0.025), "upper": draws.quantile(0.975)}
    )
