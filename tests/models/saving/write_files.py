"""Write the saved fits that every later release must load, with what they must report.

Run it once for each version of the format. A released folder is never written again.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import plinkglm as plg
from plinkglm.exceptions import collected_warnings
from plinkglm.models.saving.archive import VERSION

FILES = Path(__file__).parent / "files"
NEW = {
    "beetles": {"logdose": [1.7, 1.8, 1.86]},
    "toenail": {
        "time": [0.0, 3.0, 9.0],
        "treatment": ["terbinafine", "itraconazole", "terbinafine"],
        "patient": [1, 2, 9999],
    },
    "cpus": {"syct": [50, 300, 900], "mmax": [16000, 4000, 1000], "cach": [32, 8, 0]},
}


def fits():
    """Yield a name, which begins with that of the data, a fit, and whether to remove the rows."""
    glm, glmm, double = (
        m.from_formula for m in (plg.PowerLinkGLM, plg.PowerLinkGLMM, plg.DoubleGLM)
    )
    beetles, counts = plg.datasets.load_beetles(), "killed + survived ~ logdose"
    toenail, cpus = plg.datasets.load_toenail().head(280), plg.datasets.load_cpus().head(80)
    bayes, priors = {"ess": 100, "rng": 1}, plg.Priors(log_alpha=stats.norm(0, 0.8))
    clustered = {"cov_type": "cluster", "cov_kwds": {"groups": "patient"}}

    yield "beetles_ml", glm(counts, beetles).fit(), False
    yield "beetles_firth", glm(counts, beetles, "probit").fit(penalty="firth"), False
    yield "beetles_bootstrap", glm(counts, beetles, "cloglog").fit().bootstrap(20, rng=1), False
    yield "beetles_regularized", glm(counts, beetles, "RPL").fit_regularized(priors), False
    yield "beetles_posterior", glm(counts, beetles, "power_cauchit").fit_bayes(**bayes), False
    yield "beetles_bound", glm(counts, beetles, "scobit").fit(cov_type="HC0"), True
    formula = "severe ~ bs(time, df=3) + C(treatment, Sum) * I(time > time.mean())"
    yield "toenail_splines", glm(formula, toenail, "logit").fit(**clustered), False
    scaled = glm("severe ~ time + offset(-time / 9)", toenail, "SPL", scale_formula="~ treatment")
    yield "toenail_scale", scaled.fit_regularized(), False
    slopes = glmm("severe ~ time + (1 + time | patient)", toenail, "probit")
    yield "toenail_slopes", slopes.fit_regularized(), False
    mixed = glmm("severe ~ center(time) + treatment + (1 | patient)", toenail)
    yield "toenail_mixed", mixed.fit(alpha_bounds=(0.2, 5)), True
    few = glmm("severe ~ time + (1 | patient)", toenail.head(70), "logit")
    yield "toenail_posterior", few.fit_bayes(**bayes), True
    formula = "perf ~ np.log(mmax) + cr(syct, df=3, constraints='center')"
    gamma = double(formula, cpus, "~ standardize(cach)", "gamma")
    yield "cpus_reml", gamma.fit(reml=True), False
    skewed = double("perf ~ np.log(mmax)", cpus, "~ 1", "inverse_gaussian", "inverse_sigma")
    yield "cpus_posterior", skewed.fit_bayes(**bayes), True


def report(name, fit, removed):
    """Return the numbers that a loaded fit must give. None of them takes a random draw."""
    new = pd.DataFrame(NEW[name.partition("_")[0]])
    prediction = fit.get_prediction(new)
    found = {"params": fit.params, "bse": fit.bse, "conf_int": fit.conf_int()}
    found |= {"predict": fit.predict(new), "mean_interval": prediction.conf_int()}
    if hasattr(fit, "criteria"):
        found["criteria"] = fit.criteria()
    else:
        found["llf"] = [fit.llf, fit.llnull, fit.aic, fit.bic]
        if "log_alpha" in fit.params:
            found["profile"] = fit.profile_alpha().conf_int()
    if not removed:
        found["margins"] = fit.get_margeff().margeff
        found["loglike"] = fit.model.loglike(fit.params)
    return {key: np.ravel(values).tolist() for key, values in found.items()}


if __name__ == "__main__":
    folder, expected = FILES / f"version-{VERSION}", {}
    folder.mkdir(parents=True)
    with collected_warnings():
        for name, fit, removed in fits():
            if hasattr(fit, "criteria"):
                fit.criteria()
            fit.save(folder / f"{name}.plg", remove_data=removed)
            expected[name] = {"removed": removed, "numbers": report(name, fit, removed)}
    lines = [f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in expected.items()]
    (folder / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
