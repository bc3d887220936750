"""Run CmdStan on one core, and measure any sampler by its effective draws per second.

The ``CMDSTAN`` variable names CmdStan's folder. A CmdStan from conda-forge also needs its own
compiler: activate its environment, or name the compiler in ``CXX``. Compiled models are kept in
``build/stan``.
"""

import importlib.util
import logging
import os
import shutil
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from arviz_stats.base import array_stats

MODELS = Path(__file__).parent / "stan"
CACHE = Path(__file__).parents[1] / "build" / "stan"


class Timing(NamedTuple):
    """A sampler's wall time and its draws, ``(chains, draws, parameters)``."""

    seconds: float
    draws: np.ndarray

    @property
    def ess(self) -> float:
        """The smallest bulk or tail effective sample size of any parameter."""
        axes = {"chain_axis": 0, "draw_axis": 1}
        bulk = array_stats.ess(self.draws, method="bulk", **axes)
        tail = array_stats.ess(self.draws, method="tail", prob=(0.05, 0.95), **axes)
        return float(min(bulk.min(), tail.min()))

    @property
    def rate(self) -> float:
        """Effective draws per second."""
        return self.ess / self.seconds

    def gap(self, other: "Timing") -> float:
        """Return the largest difference between two runs' means, in standard deviations."""
        difference = self.draws.mean(axis=(0, 1)) - other.draws.mean(axis=(0, 1))
        return float(np.abs(difference / other.draws.std(axis=(0, 1))).max())


def median(runs: list[Timing]) -> Timing:
    """Return the run of median speed."""
    return sorted(runs, key=lambda run: run.rate)[len(runs) // 2]


def missing() -> str | None:
    """Return the reason why Stan cannot run, or None if it can."""
    if importlib.util.find_spec("cmdstanpy") is None:
        return "cmdstanpy is not installed"
    if not os.environ.get("CMDSTAN") or not Path(os.environ["CMDSTAN"]).is_dir():
        return "CMDSTAN does not name a folder"
    return None


def compile_model(name: str) -> Any:
    """Return the compiled ``stan/<name>.stan``. It is rebuilt only when the source changes."""
    import cmdstanpy

    cmdstanpy.utils.get_logger().setLevel(logging.ERROR)
    CACHE.mkdir(parents=True, exist_ok=True)
    # The copy keeps its modification time, which is what CmdStanPy compares.
    source = shutil.copy2(MODELS / f"{name}.stan", CACHE)
    return cmdstanpy.CmdStanModel(stan_file=source, stanc_options={"O1": True})


def sample(name: str, data: dict[str, Any], variables: list[str], **options: Any) -> Timing:
    """Time NUTS on a model, and return the draws of ``variables``, side by side.

    The chains run one after the other. Warm-up counts; compiling, writing the data and reading the
    draws do not. ``options`` go to `cmdstanpy.CmdStanModel.sample`.
    """
    import cmdstanpy

    model = compile_model(name)
    options = {"chains": 2, "metric": "dense_e", "inits": 0.1, "seed": 1} | options
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder) / "data.json")
        cmdstanpy.write_stan_json(path, data)
        start = time.perf_counter()
        fit = model.sample(
            path, parallel_chains=1, show_progress=False, output_dir=folder, **options
        )
        seconds = time.perf_counter() - start
        shape = fit.chains, fit.num_draws_sampling, -1
        draws = [fit.stan_variable(variable).reshape(shape) for variable in variables]
    return Timing(seconds, np.concatenate(draws, axis=2))
