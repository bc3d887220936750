"""Maximum likelihood: each model from arrays and from a formula, and each baseline."""

from functools import cache

import numpy as np
import statsmodels.api as sm
from scipy import special

import plinkglm as plg
from benchmarks import data
from benchmarks.harness import TWICE, Table, in_r, optional, race

glum, linear_model = optional("glum"), optional("sklearn.linear_model")
LINKS = sm.families.links
SMALL, MEDIUM, LARGE = (1000, 5), (100_000, 20), (1_000_000, 20)


def size(shape):
    return "{:,} x {}".format(*shape)


def estimates(fit):
    return np.concatenate([fit.params, fit.bse])


def _with_errors(params, exog):
    """Add the standard errors that scikit-learn lacks, by the quickest plain NumPy."""
    p = special.expit(exog @ params)
    weighted = exog * np.sqrt(p * (1 - p))[:, None]
    return np.concatenate([params, np.sqrt(np.diag(np.linalg.inv(weighted.T @ weighted)))])


def scikit_learn(y, exog):
    options = {"C": np.inf, "solver": "newton-cholesky", "fit_intercept": False, "tol": 1e-8}
    return _with_errors(linear_model.LogisticRegression(**options).fit(exog, y).coef_[0], exog)


def _glum(y, exog, **formula):
    options = {"family": "binomial", "alpha": 0, "gradient_tol": 1e-8}
    model = glum.GeneralizedLinearRegressor(fit_intercept=bool(formula), **options, **formula)
    errors = model.fit(exog, y).std_errors(exog, y, robust=False, dispersion=1.0)
    # glum divides its covariance by n - k, not by n.
    errors *= np.sqrt(1 - len(errors) / len(exog))
    return np.concatenate([[model.intercept_] * bool(formula), model.coef_, errors])


def sm_glm(y, exog, link=LINKS.Logit):
    return sm.GLM(y, exog, sm.families.Binomial(link())).fit()


def logit(shape, names, link="logit", **rules):
    y, exog = data.arrays(*shape)
    peers = {
        "scikit-learn": lambda: scikit_learn(y, exog),
        "glum": lambda: _glum(y, exog),
        "sm.Logit": lambda: estimates(sm.Logit(y, exog).fit(disp=0)),
        "sm.GLM": lambda: estimates(sm_glm(y, exog)),
    }
    chosen = {name: peers[name] for name in names}
    return race(lambda: estimates(plg.PowerLinkGLM(y, exog, link).fit()), chosen, **rules)


def logit_formula(shape):
    formula, frame = data.binary(*shape)
    peers = {
        "glum": lambda: _glum(frame["y"], frame, formula=formula.partition("~")[2]),
        "sm.Logit": lambda: estimates(sm.Logit.from_formula(formula, frame).fit(disp=0)),
    }
    return race(
        lambda: estimates(plg.PowerLinkGLM.from_formula(formula, frame, "logit").fit()),
        peers,
    )


def baseline(shape, link, plain, **rules):
    """Race by the log likelihood, since sm.GLM's errors come from the expected information."""
    y, exog = data.arrays(*shape)

    def answer(fit):
        return fit.bse, fit.llf

    peers = {"sm.GLM": lambda: answer(sm_glm(y, exog, plain))[1]} if plain else {}
    return race(lambda: answer(plg.PowerLinkGLM(y, exog, link).fit())[1], peers, **rules)


def variant(shape, link, method="fit", options=None, **model):
    formula, frame = data.binary(*shape)

    def ours():
        built = plg.PowerLinkGLM.from_formula(formula, frame, link, **model)
        return estimates(getattr(built, method)(**options or {}))

    return race(ours)


def llf_with_errors(model):
    fit = model.fit()
    return fit.llf, *fit.bse


@cache
def lme4(load, nodes):
    formula, frame = load()
    return in_r("mixed", "lme4", frame, formula, nodes)


def mixed(load, nodes, link="logit", from_arrays=False, **rules):
    formula, frame = load()
    model = plg.PowerLinkGLMM.from_formula(formula, frame, link)
    arrays = model.endog, np.array(model.exog), model.inputs.rows.groups

    def ours():
        if from_arrays:
            return llf_with_errors(plg.PowerLinkGLMM(*arrays, link=link))
        return llf_with_errors(plg.PowerLinkGLMM.from_formula(formula, frame, link))

    name = f"lme4, {nodes} nodes" if nodes > 1 else "lme4, Laplace"
    return race(ours, {name: lambda: lme4(load, nodes)}, **rules)


@cache
def gamlss(load, dispersion, family):
    formula, frame = load()
    code = {"gaussian": "NO", "gamma": "GA", "inverse_gaussian": "IG"}[family]
    return in_r("double", "gamlss", frame, formula, dispersion, code)


def double(load, dispersion, family, from_arrays=False, **rules):
    formula, frame = load()
    model = plg.DoubleGLM.from_formula(formula, frame, dispersion, family=family)
    arrays = model.endog, np.array(model.exog), model.inputs.rows.exog_scale

    def ours():
        if from_arrays:
            return llf_with_errors(plg.DoubleGLM(*arrays, family))
        return llf_with_errors(
            plg.DoubleGLM.from_formula(formula, frame, dispersion, family=family)
        )

    return race(ours, {"gamlss": lambda: gamlss(load, dispersion, family)}, **rules)


STAND_IN = {"tolerance": None}

glm = Table(
    "PowerLinkGLM",
    "From the data to estimates and standard errors. No peer estimates alpha, so the plain link "
    "stands in. scikit-learn uses `newton-cholesky`, and gets its errors from NumPy.",
)
glm.add(f"Logit, {size(LARGE)}", logit, LARGE, ["scikit-learn", "glum", "sm.Logit"])
glm.add(f"Power logit, {size(LARGE)}", logit, LARGE, ["sm.GLM"], "PL", target=3, **STAND_IN)
glm.add(f"Logit, {size(SMALL)}", logit, SMALL, ["sm.GLM"], target=1)
glm.add(
    f"Logit, {size(SMALL)}, other peers",
    logit,
    SMALL,
    ["scikit-learn", "glum", "sm.Logit"],
    target=None,
)
glm.add(
    f"Power logit at alpha = 2, {size(SMALL)}",
    logit,
    SMALL,
    ["sm.GLM"],
    plg.links.PowerLogit(2),
    target=1,
    **STAND_IN,
)
glm.add(f"Power logit, {size(SMALL)}", logit, SMALL, ["sm.GLM"], "PL", target=0.1, **STAND_IN)
for shape in (SMALL, LARGE):
    glm.add(f"Logit from a formula, {size(shape)}", logit_formula, shape)
PLAIN = {"probit": LINKS.Probit, "cauchit": LINKS.Cauchy, "cloglog": LINKS.CLogLog}
for shape in (SMALL, MEDIUM):
    for name, plain in (PLAIN | {"loglog": LINKS.LogLog}).items():
        target = 1 if shape == SMALL else TWICE
        glm.add(f"{name.title()}, {size(shape)}", baseline, shape, name, plain, target=target)
    for name, plain in (PLAIN | {"laplace": None}).items():
        arguments = shape, f"power_{name}", plain
        glm.add(f"Power {name}, {size(shape)}", baseline, *arguments, target=None, **STAND_IN)
    glm.add(f"Firth's logit, {size(shape)}", variant, shape, "logit", options={"penalty": "firth"})
    glm.add(f"Power logit's posterior mode, {size(shape)}", variant, shape, "PL", "fit_regularized")
    glm.add(
        f"Probit with a scale term, {size(shape)}", variant, shape, "probit", scale_formula="~ x1"
    )


def many_groups():
    return data.grouped(10_000)


def few_groups():
    return data.grouped(100)


glmm = Table(
    "PowerLinkGLMM",
    "A random intercept for every ten rows. lme4 has the fewest quadrature nodes that give the "
    "log likelihood to six digits. Its default, Laplace's approximation, gives about three.",
)
EXACT = {"tolerance": 1e-6}
glmm.add("Mixed logit, 1,000 rows", mixed, few_groups, 7, **EXACT)
glmm.add("Mixed logit from arrays, 1,000 rows", mixed, few_groups, 7, from_arrays=True, **EXACT)
glmm.add("Mixed logit, 100,000 rows", mixed, many_groups, 7, target=10, **EXACT)
glmm.add(
    "Mixed logit from arrays, 100,000 rows",
    mixed,
    many_groups,
    7,
    from_arrays=True,
    target=10,
    **EXACT,
)
glmm.add(
    "Mixed logit, 100,000 rows, against lme4's default",
    mixed,
    many_groups,
    1,
    target=10,
    tolerance=1e-2,
)
glmm.add("Mixed power logit, 1,000 rows", mixed, few_groups, 7, "PL", target=None, **STAND_IN)
glmm.add("Mixed power logit, 100,000 rows", mixed, many_groups, 7, "PL", target=1, **STAND_IN)


def few_rows():
    return data.continuous(1000)


def many_rows():
    return data.continuous(100_000)


dglm = Table("DoubleGLM", "From the data to estimates and standard errors; gamlss gives no errors.")
for family in ("gamma", "gaussian", "inverse_gaussian"):
    name = family.replace("_", " ").title()
    dglm.add(f"{name} double GLM, 1,000 rows", double, few_rows, data.DISPERSION, family)
    dglm.add(f"{name} double GLM, CPU data, 209 rows", double, data.cpus, "~ mmax + chmax", family)
    dglm.add(
        f"{name} double GLM, 100,000 rows", double, many_rows, data.DISPERSION, family, target=10
    )
dglm.add(
    "Gamma double GLM from arrays, CPU data, 209 rows",
    double,
    data.cpus,
    "~ mmax + chmax",
    "gamma",
    True,
)
dglm.add(
    "Gamma double GLM from arrays, 100,000 rows",
    double,
    many_rows,
    data.DISPERSION,
    "gamma",
    True,
    target=10,
)

TABLES = [glm, glmm, dglm]
