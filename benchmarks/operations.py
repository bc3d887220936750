"""What users do with a fit, and the work over many fits."""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import statsmodels.api as sm

import plinkglm as plg
from benchmarks import data
from benchmarks.densities import problem
from benchmarks.fits import LARGE, MEDIUM, SMALL, STAND_IN, size, sm_glm
from benchmarks.harness import Table, in_r, once, optional, race, scaled
from benchmarks.samplers import stan

arviz, metrics = optional("arviz"), optional("sklearn.metrics")
linear_model = optional("sklearn.linear_model")
#: The most rows whose draws-by-rows matrix a peer is asked to hold.
HELD = (10_000, 5)


def model(shape, link):
    return plg.PowerLinkGLM.from_formula(*data.binary(*shape), link)


@cache
def fitted(shape, link="logit"):
    return model(shape, link).fit()


@cache
def statsmodels(shape):
    return sm.Logit.from_formula(*data.binary(*shape)).fit(disp=0)


def on_new(make, operation):
    """Return a call that times an operation on a new object, which has nothing cached yet."""

    def call():
        made = make()
        return once(lambda: operation(made))

    return call


def same_call(shape, operation, **rules):
    """Race an operation that a logit's results in both packages understand."""
    frame, ours, theirs = data.binary(*shape).frame, fitted(shape), statsmodels(shape)
    peers = {"statsmodels": lambda: operation(theirs, frame)}
    return race(lambda: operation(ours, frame), peers, **rules)


def predict(fit, frame):
    return fit.predict(frame)


def intervals(fit, frame):
    return fit.get_prediction(frame).summary_frame().to_numpy()[:, :2]


def margins(fit, _, **options):
    return fit.get_margeff(**options).summary_frame().to_numpy()[:, :2]


def elasticities(fit, frame):
    return margins(fit, frame, method="eyex")


def summary(fit):
    fit.summary().as_text()
    return fit.bse


def after_fit(shape, operation, **rules):
    """Race an operation whose result a fit may cache."""
    peer = sm.GLM.from_formula(*data.binary(*shape), family=sm.families.Binomial())
    start = np.asarray(fitted(shape).params)
    peers = {"statsmodels": on_new(lambda: peer.fit(start), operation)}
    return race(on_new(model(shape, "logit").fit, operation), peers, **rules)


def clustered(shape):
    y, exog = data.arrays(*shape)
    options = {"cov_type": "cluster", "cov_kwds": {"groups": np.arange(len(y)) // 10}}
    peers = {"sm.Logit": lambda: sm.Logit(y, exog).fit(disp=0, **options).bse}
    return race(
        lambda: plg.PowerLinkGLM(y, exog, "logit").fit(**options).bse, peers, tolerance=1e-3
    )


def saving(shape):
    with tempfile.TemporaryDirectory() as folder:

        def round_trip(fit, load):
            fit.save(path := str(Path(folder) / "fit"))
            return load(path).params

        ours, theirs = fitted(shape), statsmodels(shape)
        peers = {"statsmodels": lambda: round_trip(theirs, sm.load)}
        return race(lambda: round_trip(ours, plg.load), peers)


def alone(shape, operation):
    """Time an operation on a power logit, which no peer has."""
    return race(on_new(model(shape, "PL").fit, operation))


def criteria(shape):
    def posterior():
        return fitted(shape, "PL").refine(rng=1, progress=False)

    def ours(posterior):
        return posterior.criteria()[["LOO", "WAIC"]]

    def theirs():
        loo, waic, held = arviz.loo, arviz.waic, posterior().to_arviz()
        options = {"scale": "deviance", "pointwise": False}
        return once(lambda: [criterion(held, **options).iloc[0] for criterion in (loo, waic)])

    return race(on_new(posterior, ours), {"ArviZ": theirs}, tolerance=1e-4)


def from_posterior(shape, operation):
    posterior = fitted(shape, "PL").refine(rng=1, progress=False)
    return race(lambda: operation(posterior))


def links(shape):
    formula, frame = data.binary(*shape)
    names = {"logit": "Logit", "probit": "Probit", "cloglog": "CLogLog", "cauchit": "Cauchy"}

    def ours():
        return plg.compare_links(formula, frame, list(names), progress=False)["llf"][list(names)]

    def theirs():
        built = sm.GLM.from_formula(formula, frame)
        plain = (getattr(sm.families.links, name) for name in names.values())
        return [sm_glm(built.endog, built.exog, link).llf for link in plain]

    return race(ours, {"sm.GLM": theirs})


def all_links(load, **options):
    return race(lambda: plg.compare_links(*load(), rng=1, progress=False, **options))


@cache
def one_stan_fit():
    """Time Stan on one link of shill bidding, the thesis' power cauchit."""
    return stan(problem(plg.PowerLinkGLM.from_formula(*data.shill_bidding(), "PC")))


def all_links_against_stan(method, target):
    def ours():
        return plg.compare_links(*data.shill_bidding(), method=method, rng=1, progress=False)

    return race(ours, {"Stan, one link": one_stan_fit}, target=target, tolerance=None)


def stepwise(shape):
    formula, frame = data.binary(*shape)
    frame = frame.assign(z1=np.sin(frame.index), z2=np.cos(frame.index))
    formula += " + z1 + z2"
    peers = {"R's step": lambda: in_r("stepwise", "stats", frame, formula)}
    return race(lambda: plg.stepwise(formula, frame, link="logit", progress=False).llf, peers)


def classifier(shape, link, method, **rules):
    y, exog = data.arrays(*shape)
    X = np.ascontiguousarray(exog[:, 1:])

    def probabilities(estimator):
        return estimator.fit(X, y).predict_proba(X)

    def peer(solver):
        options = {"C": np.inf, "solver": solver, "tol": 1e-8}
        return lambda: probabilities(linear_model.LogisticRegression(**options))

    peers = {f"scikit-learn, {solver}": peer(solver) for solver in ("newton-cholesky", "lbfgs")}
    ours = optional("plinkglm.sklearn", needs="sklearn").PowerLinkClassifier
    return race(lambda: probabilities(ours(link, method=method)), peers, **rules)


def classification_metrics(rows):
    rng = np.random.default_rng(0)
    p = rng.beta(1, 9, size=scaled(rows))
    y = rng.binomial(1, p)
    peers = {"`roc_auc_score` alone": lambda: metrics.roc_auc_score(y, p)}
    return race(lambda: plg.metrics.classification_metrics(y, p)["AUC"], peers, target=1)


results = Table(
    "A logit's results", "Each call starts from a fit to a formula, which is not timed."
)
for shape in (SMALL, LARGE):
    results.add(f"Predict, {size(shape)}", same_call, shape, predict)
    results.add(f"Predict with intervals, {size(shape)}", same_call, shape, intervals)
    results.add(f"Marginal effects, {size(shape)}", same_call, shape, margins)
for shape in (SMALL, MEDIUM):
    results.add(f"Elasticities, {size(shape)}", same_call, shape, elasticities)
    results.add(f"Summary, {size(shape)}", after_fit, shape, summary)
    results.add(
        f"Cook's distances, {size(shape)}",
        after_fit,
        shape,
        lambda fit: fit.get_influence().cooks_distance[0],
    )
    results.add(f"Fit with clustered errors, {size(shape)}", clustered, shape)
    results.add(f"Save and load, {size(shape)}", saving, shape)

power = Table("A power logit's results", "The posterior has 2,000 effective draws.")
for shape in (SMALL, MEDIUM):
    for name, operation in {
        "Profile interval of alpha": lambda fit: fit.profile_alpha().conf_int(),
        "Shape diagnostics": lambda fit: fit.shape_diagnostics(),
        "Marginal effects": lambda fit: fit.get_margeff().summary_frame(),
        "Residual envelope": lambda fit: fit.envelope(rng=1),
    }.items():
        power.add(f"{name}, {size(shape)}", alone, shape, operation)
power.add(
    f"Bootstrap of 100, {size(SMALL)}",
    alone,
    SMALL,
    lambda fit: fit.bootstrap(100, rng=1, progress=False),
)
for shape in (SMALL, HELD):
    power.add(f"Refine, {size(shape)}", alone, shape, lambda fit: fit.refine(rng=1, progress=False))
    power.add(f"LOO, WAIC and the other criteria, {size(shape)}", criteria, shape)
    power.add(
        f"Posterior prediction, {size(shape)}",
        from_posterior,
        shape,
        lambda posterior: posterior.predict(),
    )
    power.add(
        f"Posterior marginal effects, {size(shape)}",
        from_posterior,
        shape,
        lambda posterior: posterior.get_margeff().summary_frame(),
    )

choice = Table(
    "Comparing and classifying", "The classifier is fitted, and then predicts its training rows."
)
for shape in (SMALL, MEDIUM):
    choice.add(f"Compare 4 plain links, {size(shape)}", links, shape)
for shape in (SMALL, (100_000, 5)):
    choice.add(f"Stepwise selection, {size(shape)}", stepwise, shape)
choice.add("Compare 16 links by AIC, shill bidding", all_links_against_stan, "ml", 10)
choice.add("Compare 16 links by LOO, shill bidding", all_links_against_stan, "bayes", 0.5)
choice.add("Compare 16 links by LOO, beetles", all_links, data.beetles, method="bayes")
for shape in (SMALL, (200_000, 20)):
    choice.add(f"Logit classifier, {size(shape)}", classifier, shape, "logit", "ml")
    choice.add(
        f"Default classifier, {size(shape)}",
        classifier,
        shape,
        "PL",
        "regularized",
        target=None,
        **STAND_IN,
    )
for rows in (1000, 1_000_000):
    choice.add(f"All metrics at the best threshold, {rows:,} rows", classification_metrics, rows)

TABLES = [results, power, choice]
