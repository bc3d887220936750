"""What a second core is worth. It needs two idle cores."""

import tempfile
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import plinkglm as plg
from benchmarks import data
from benchmarks.fits import LARGE, SMALL, size
from benchmarks.harness import Outcome, Table, best, duration, judged, once, optional, settings
from plinkglm import studies

distributed = optional("distributed")
#: Replications before the clock starts, so that every worker has imported the package.
WARM_UP, REPLICATIONS = 60, 400


def compared(one, two, target):
    same = "yes" if np.array_equal(one.answer, two.answer) else "**no**"
    cells = [duration(one.seconds), duration(two.seconds)]
    return Outcome([*cells, *judged(one.seconds / two.seconds, target), same])


def threads(call):
    def timed(count):
        with threadpool_limits(count):
            return best(call)

    return compared(timed(1), timed(2), None)


def binary(shape, link, method="fit", **options):
    y, exog = data.arrays(*shape)
    return threads(lambda: getattr(plg.PowerLinkGLM(y, exog, link), method)(**options).params)


def mixed(groups, method="fit", **options):
    build = partial(plg.PowerLinkGLMM.from_formula, *data.grouped(groups))
    return threads(lambda: getattr(build(), method)(**options).random_effects)


def generate(rng):
    frame = pd.DataFrame(rng.normal(size=(2000, 2)), columns=["x", "z"])
    return frame.assign(y=rng.binomial(1, plg.links.PowerLogit(3).inverse(frame @ [1.2, -0.9])))


def fit(frame):
    return plg.PowerLinkGLM.from_formula("y ~ x + z", frame, "power_logit").fit()


def timed_study(checkpoint=None):
    """Time a study of parameters, alpha's profile interval and marginal effects, once warm."""
    estimands = [studies.parameters, studies.shape, studies.marginal_effects]
    options = {"estimands": estimands, "rng": 1, "progress": False}
    studies.run_study(generate, fit, WARM_UP, **options)
    count = WARM_UP if settings["quick"] else REPLICATIONS
    run = once(lambda: studies.run_study(generate, fit, count, checkpoint=checkpoint, **options))
    return run._replace(answer=pd.util.hash_pandas_object(run.answer.results))


one_worker = cache(timed_study)


def processes():
    return joblib.parallel_config(n_jobs=2)


@contextmanager
def dask():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(**options) as cluster,
        distributed.Client(cluster),
        joblib.parallel_config("dask"),
    ):
        yield


def study(backend, checkpoint=False):
    alone = one_worker()
    with backend(), tempfile.TemporaryDirectory() as folder:
        return compared(alone, timed_study(Path(folder) / "study.db" if checkpoint else None), 1.7)


cores = Table(
    "Two cores",
    f"A study has {REPLICATIONS} replications of a power logit on 2,000 rows, and its workers "
    "have started.",
    ["One core", "Two cores", "Ratio", "Target", "Result", "Same to the last bit"],
)
cores.add(f"Logit, {size(LARGE)}", binary, LARGE, "logit")
cores.add(f"Power logit, {size(LARGE)}", binary, LARGE, "PL")
cores.add(f"Power logit, {size(SMALL)}", binary, SMALL, "PL")
sampled = {"method": "fit_bayes", "rng": 1, "progress": False}
cores.add("Posterior, 20,000 x 10", binary, (20_000, 10), "PL", **sampled)
cores.add("Mixed power logit, 50,000 rows", mixed, 5000)
cores.add("Mixed posterior, 10,000 rows", mixed, 1000, **sampled)
cores.add("Study", study, processes)
cores.add("Study with a checkpoint", study, processes, checkpoint=True)
cores.add("Study on Dask", study, dask)

TABLES = [cores]
