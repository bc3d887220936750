"""Race plinkglm's sampler against Stan, nutpie and NumPyro, in effective draws per second.

A CmdStan from conda-forge needs its own compiler: activate its environment, or name the compiler in
``CXX``. Compiled programs are kept in ``build/stan``.
"""

import logging
import os
import shutil
import tempfile
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from arviz_stats.base import array_stats
from scipy import special

from benchmarks.densities import problem
from benchmarks.harness import (
    Outcome,
    Skipped,
    Timed,
    duration,
    figure,
    judged,
    megabytes,
    once,
    optional,
    peak_bytes,
    run_peers,
    settings,
)

#: A peer runs one chain, so that it pays for warm-up once, and keeps about as many draws as we do.
WARM_UP, DRAWS = 400, 2000
#: A peer whose means are further from ours, in standard errors, has sampled something else.
_AGREEMENT = 5

COLUMNS = [
    "plinkglm, ESS/s",
    "Peak memory",
    "Peers, ESS/s",
    "Ratio",
    "Target",
    "Result",
    "Means within",
]
NOTE = (
    "The smallest bulk or tail effective sample size of any parameter, per second. plinkglm's time "
    "runs from a DataFrame to the posterior, by the median of three seeds if it is under a second. "
    "Each peer has the "
    f"same priors and working coordinates, and runs one chain of {WARM_UP} warm-up steps and "
    f"{DRAWS:,} draws; compiling it is not timed. Rows marked *fresh* played no part in tuning."
)


def _draws():
    return DRAWS // 10 if settings["quick"] else DRAWS


def _namespace(arrays, functions, softplus):
    """Collect what `densities` asks of an array library."""
    plain = ["arctan", "dot", "exp", "expm1", "log", "log1p", "sqrt", "sum", "tan", "tanh"]
    found = {name: getattr(arrays, name) for name in plain}
    found |= {name: getattr(functions, name) for name in ("erfc", "erfinv", "gammaln")}
    return SimpleNamespace(softplus=softplus, **found)


def _parameters(posterior, points):
    xp = _namespace(np, special, lambda z: np.logaddexp(0, z))
    return np.array([[np.concatenate(posterior.density(xp, point)[1]) for point in points]])


def stan(posterior, chains=1, **options):
    """Time CmdStan. ``options`` go to `cmdstanpy.CmdStanModel.sample`."""
    cmdstanpy = optional("cmdstanpy")
    cmdstanpy.utils.get_logger().setLevel(logging.ERROR)
    if not os.path.isdir(os.environ.get("CMDSTAN", "")):
        raise Skipped("CMDSTAN does not name a folder")
    here = Path(__file__).parent
    (built := here.parent / "build" / "stan").mkdir(parents=True, exist_ok=True)
    # The copy keeps its modification time, by which CmdStanPy decides whether to compile.
    source = shutil.copy2(here / "stan" / f"{posterior.program}.stan", built)
    model = cmdstanpy.CmdStanModel(stan_file=source, stanc_options={"O1": True})
    options = {"iter_warmup": WARM_UP, "iter_sampling": _draws(), "inits": 0.1, "seed": 1} | options
    options |= {"metric": "dense_e" if posterior.dense else "diag_e", "show_progress": False}
    options |= {"chains": chains, "parallel_chains": 1}
    with tempfile.TemporaryDirectory() as folder:
        cmdstanpy.write_stan_json(path := f"{folder}/data.json", posterior.data)
        seconds, fit = once(lambda: model.sample(path, output_dir=folder, **options))
        shape = chains, fit.num_draws_sampling, -1
        draws = [fit.stan_variable(name).reshape(shape) for name in posterior.variables]
    return Timed(seconds, np.concatenate(draws, axis=2))


def compile_for_nutpie(posterior):
    """Compile the density with Numba, through PyMC."""
    compile_model, pymc = optional("nutpie").compile_pymc_model, optional("pymc")
    with pymc.Model() as model:
        # The same start as Stan's. nutpie refuses one at which any gradient is zero.
        start = np.random.default_rng(1).uniform(-0.1, 0.1, posterior.size)
        point = pymc.Flat("point", shape=posterior.size, initval=start)
        tensor = optional("pytensor.tensor")
        xp = _namespace(tensor, tensor, tensor.softplus)
        pymc.Potential("density", posterior.density(xp, point)[0])
    return compile_model(model, jitter_rvs=set())


def nutpie(posterior, compiled, low_rank):
    sample = optional("nutpie").sample
    options = {"chains": 1, "cores": 1, "seed": 1, "save_warmup": False, "progress_bar": False}
    options |= {"low_rank_modified_mass_matrix": low_rank, "return_raw_trace": True}
    seconds, trace = once(lambda: sample(compiled, tune=WARM_UP, draws=_draws(), **options))
    (chain,), _ = trace.get_arrow_trace()
    return Timed(seconds, _parameters(posterior, np.array(chain["point"].to_pylist()[-_draws() :])))


def numpyro(posterior):
    """Time NumPyro's NUTS, with warm-up and sampling compiled beforehand as one loop."""
    hmc, jax = optional("numpyro.infer.hmc").hmc, optional("jax")
    jax.config.update("jax_enable_x64", True)
    xp = _namespace(jax.numpy, optional("jax.scipy.special"), jax.nn.softplus)
    start, step = hmc(lambda point: -posterior.density(xp, point)[0], algo="NUTS")

    def run(key):
        origin = jax.numpy.zeros(posterior.size)
        state = start(origin, WARM_UP, dense_mass=posterior.dense, rng_key=key)
        return jax.lax.scan(lambda at, _: (step(at), at.z), state, length=WARM_UP + _draws())[1]

    key = jax.random.PRNGKey(1)
    compiled = jax.jit(run).lower(key).compile()
    seconds, points = once(lambda: np.asarray(compiled(key)))
    return Timed(seconds, _parameters(posterior, points[WARM_UP:]))


def ess(draws):
    """Return the smallest bulk or tail effective sample size of ``(chains, draws, k)``."""
    axes = {"chain_axis": 0, "draw_axis": 1}
    bulk = array_stats.ess(draws, method="bulk", **axes)
    return float(min(*bulk, *array_stats.ess(draws, method="tail", prob=(0.05, 0.95), **axes)))


def rate(run):
    return ess(run.answer) / run.seconds


def race_posterior(build, target=None):
    """Race the posterior of the model that ``build`` returns against the fastest peer."""

    def ours(seed):
        def call():
            posterior = build().fit_bayes(rng=seed, progress=False)
            # The peers draw every group's effects, so we do too.
            return posterior, getattr(posterior, "random_effects", None)

        seconds, (posterior, _) = once(call)
        draws = posterior.draws[posterior.model.param_names]
        return Timed(seconds, draws.to_numpy().reshape(*draws.index.levshape, -1))

    posterior, memory = problem(build()), peak_bytes(lambda: ours(0))
    own = ours(1)
    if own.seconds < 1:
        own = sorted([own, ours(2), ours(3)], key=rate)[1]
    compiled = cache(lambda: compile_for_nutpie(posterior))
    peers = {
        "Stan": lambda: stan(posterior),
        "nutpie": lambda: nutpie(posterior, compiled(), low_rank=False),
        "nutpie low-rank": lambda: nutpie(posterior, compiled(), low_rank=True),
        "NumPyro": lambda: numpyro(posterior),
    }
    runs, notes = run_peers(peers, lambda call: call())
    mean, sd = own.answer.mean(axis=(0, 1)), own.answer.std(axis=(0, 1))
    shown, rivals = [], []
    for name, run in sorted(runs.items(), key=lambda item: -rate(item[1])):
        gap = np.abs((run.answer.mean(axis=(0, 1)) - mean) / sd).max()
        agrees = gap <= _AGREEMENT * np.sqrt(1 / ess(own.answer) + 1 / ess(run.answer))
        shown.append(f"{name} {figure(rate(run))}" + ("" if agrees else f" (off by {gap:.2f} sd)"))
        rivals += [(rate(own) / rate(run), f"{gap:.2f} sd")] * bool(agrees)
    ratio, agreement = rivals[0] if rivals else (None, "")
    cells = [f"{figure(rate(own))} ({duration(own.seconds)})", megabytes(memory)]
    return Outcome([*cells, "; ".join(shown + notes), *judged(ratio, target), agreement], ratio)
