"""Parallel work, seeds and progress bars."""

import sys
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import Any, TypeAlias, TypeVar

import joblib
import numpy as np
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

#: Whatever `numpy.random.default_rng` takes.
Seed: TypeAlias = int | np.random.Generator | np.random.SeedSequence | None

Task = TypeVar("Task")
Result = TypeVar("Result")

_QUIET_SECONDS = 2.0


def spawn_seeds(rng: Seed, count: int) -> list[np.random.SeedSequence]:
    """Return seeds for ``count`` independent streams. Seed ``i`` does not depend on ``count``."""
    entropy = np.random.default_rng(rng).integers(2**32, size=4)
    return np.random.SeedSequence(entropy.tolist()).spawn(count)


def progress_bar(total: int | None, description: str, progress: bool | None) -> tqdm:
    """Return a bar to use in a ``with`` block. ``progress=None`` shows it only on long runs."""
    automatic = progress is None
    return tqdm(
        total=total,
        desc=description,
        disable=not (automatic or progress),
        delay=_QUIET_SECONDS if automatic else 0.0,
        leave=not automatic,
    )


def run_tasks(
    function: Callable[[Task], Result],
    tasks: Iterable[Task],
    *,
    n_jobs: int | None = None,
    progress: bool | None = None,
    description: str = "",
) -> list[Result]:
    """Return ``[function(task) for task in tasks]``, computed through joblib.

    ``n_jobs=None`` is one process, unless `joblib.parallel_config` says otherwise. BLAS runs on
    one thread, so that sums are taken in the same order, and results are the same to the last
    bit, for any ``n_jobs``.

    >>> run_tasks(abs, [-2, 1])
    [2, 1]
    """
    calls = [joblib.delayed(_on_one_thread)(function, task) for task in tasks]
    # The outer limit keeps a thread that ends its task from lifting the limit of the others.
    with progress_bar(len(calls), description, progress) as bar, _one_blas_thread():
        return _ParallelWithBar(bar, n_jobs=n_jobs)(calls)


def _on_one_thread(function: Callable[[Task], Result], task: Task) -> Result:
    with _one_blas_thread():
        return function(task)


def _one_blas_thread() -> AbstractContextManager:
    return _thread_pools(len(sys.modules)).limit(limits=1, user_api="blas")


@lru_cache(maxsize=1)
def _thread_pools(modules_imported: int) -> ThreadpoolController:
    """Search the loaded libraries, which takes milliseconds, again only after an import."""
    return ThreadpoolController()


class _ParallelWithBar(joblib.Parallel):
    """Reports through joblib's hook, because some backends cannot yield results one by one."""

    def __init__(self, bar: tqdm, **options: Any) -> None:
        super().__init__(**options)
        self._bar = bar

    def print_progress(self) -> None:
        self._bar.update(self.n_completed_tasks - self._bar.n)
