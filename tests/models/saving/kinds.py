"""One fit of each kind, on data that reach every part of the saved state."""

import io
from functools import cache

import numpy as np
import pandas as pd
from scipy import stats

import plinkglm as plg
from plinkglm.exceptions import collected_warnings

GLM, GLMM, Double = (m.from_formula for m in (plg.PowerLinkGLM, plg.PowerLinkGLMM, plg.DoubleGLM))


def simulated(n=240, seed=4):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({name: rng.normal(size=n) for name in ("x", "z", "e", "unused")})
    data["f"], data["g"] = rng.choice(list("abc"), n), [f"g{i % 20}" for i in range(n)]
    data["firm"], data["w"] = np.arange(n) % 10, rng.integers(1, 4, n)
    effects = rng.normal(size=20)[np.arange(n) % 20]
    data["y"] = np.where(rng.logistic(size=n) < 3 * data.x + effects / 2, "yes", "no")
    data["v"] = rng.logistic(size=n) < data.x + 1.5 * effects
    data["c"] = rng.gamma(5, np.exp(data.x / 2) / 5)
    data["e"] /= 10
    data.loc[3, "x"] = np.nan
    return data.set_axis([f"case {i}" for i in range(n)])


DATA = simulated()
NEW = simulated(6, seed=1).assign(g=["g1", "g2", "unseen", "g3", "g1", "g19"])
#: Scobit's likelihood rises all the way to the cloglog limit on these counts.
RUNAWAY = pd.DataFrame({"x": [0, 1, 2], "events": [2, 3, 9], "rest": [8, 7, 1]})
TRIALS = pd.DataFrame({"x": np.repeat([0, 1, 2], 10), "firm": np.arange(30) % 5})
TRIALS["y"] = np.arange(30) % 10 < np.repeat([2, 3, 9], 10)
PRIORS = plg.Priors(
    coef={"x": stats.halfnorm(scale=5)}, log_alpha=plg.Priors.penalized_complexity(2)
)
BAYES = {"ess": 100, "rng": 1}


def plain(link="power_logit", **options):
    return GLM("y ~ x + f", DATA, link, **options)


def mixed(terms="1", link="logit", response="v", **options):
    return GLMM(f"{response} ~ x + ({terms} | g)", DATA, link, **options)


def double(**options):
    return Double("c ~ x + f", DATA, "~ z", "gamma", **options)


def arrays():
    data = DATA.dropna()
    return plg.PowerLinkGLM(data.v.to_numpy(), np.c_[np.ones(len(data)), data.x], "power_probit")


KINDS = {
    "ml": lambda: plain(offset="e", freq_weights="w").fit(alpha_bounds=(0.01, 100)),
    "transforms": lambda: GLM("y ~ bs(x, df=3) + center(z):C(f, Sum) + offset(e)", DATA, "N").fit(),
    "arrays": lambda: arrays().fit(),
    "cauchy": lambda: GLM("y ~ x", DATA, "power_cauchit").fit(),
    "bound": lambda: GLM("events + rest ~ x", RUNAWAY, "scobit").fit(),
    "robust_bound": lambda: GLM("y ~ x", TRIALS, "scobit").fit(cov_type="HC1"),
    "cluster": lambda: plain().fit(cov_type="cluster", cov_kwds={"groups": "firm"}, use_t=True),
    "hac": lambda: plain("logit").fit(cov_type="HAC", cov_kwds={"maxlags": 2}),
    "bootstrap": lambda: plain("logit").fit().bootstrap(10, rng=1),
    "sampling_weights": lambda: plain(sampling_weights="w").fit(),
    "down_sampled": lambda: plain(sampling_weights=np.where(DATA.y == "no", 5, 1)).fit(),
    "firth": lambda: plain(plg.links.PowerLogit(2)).fit(penalty="firth"),
    "regularized": lambda: plain().fit_regularized(PRIORS),
    "posterior": lambda: plain().fit_bayes(PRIORS, **BAYES),
    "scale": lambda: plain(scale_formula="~ z", offset="e").fit(),
    "scale_posterior": lambda: plain("probit", scale_formula="~ z").fit_bayes(**BAYES),
    "mixed": lambda: mixed(link="power_logit").fit(alpha_bounds=(0.3, 3)),
    "mixed_vague": lambda: mixed(response="y").fit(cov_type="cluster", cov_kwds={"groups": "firm"}),
    "mixed_slopes": lambda: mixed("1 + x", integration="laplace").fit(),
    "mixed_regularized": lambda: mixed().fit_regularized(
        plg.Priors(cov_re=stats.invwishart(3, np.eye(1)))
    ),
    "mixed_posterior": lambda: mixed().fit_bayes("huayanay2023", **BAYES),
    "double": lambda: double(var_weights="w", dispersion_link="sigma").fit(cov_type="HC0"),
    "reml": lambda: double().fit(reml=True),
    "double_regularized": lambda: double().fit_regularized(),
    "double_posterior": lambda: double().fit_bayes(**BAYES),
}


@cache
def fitted(kind):
    with collected_warnings():
        return KINDS[kind]()


def new_rows(fit):
    return NEW if fit.model.formula else np.c_[np.ones(len(NEW)), NEW.x]


def saved(fit, **options):
    fit.save(file := io.BytesIO(), **options)
    return file.getvalue()


def reloaded(fit, **options):
    return plg.load(io.BytesIO(saved(fit, **options)))
