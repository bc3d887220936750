"""Parallel work, seeds and progress bars."""

import hashlib
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import joblib
import numpy as np
from tqdm import tqdm

from plinkglm.threads import one_blas_thread

#: Whatever `numpy.random.default_rng` takes.
Seed: TypeAlias = int | np.random.Generator | np.random.SeedSequence | None

Task = TypeVar("Task")
Result = TypeVar("Result")

_QUIET_SECONDS = 2.0
_inside_task = ContextVar("inside_task", default=False)


def spawn_seeds(rng: Seed, count: int) -> list[np.random.SeedSequence]:
    """Return seeds for ``count`` independent streams. Seed ``i`` does not depend on ``count``."""
    entropy = np.random.default_rng(rng).integers(2**32, size=4)
    return np.random.SeedSequence(entropy.tolist()).spawn(count)


def named_seed(root: np.random.SeedSequence, *names: object) -> np.random.SeedSequence:
    """Return a stream that depends on the names, and not on which other streams are asked for."""
    digest = hashlib.sha256(repr([str(name) for name in names]).encode()).digest()
    key = np.frombuffer(digest, "<u4", count=4).tolist()
    return np.random.SeedSequence(root.entropy, spawn_key=(*root.spawn_key, *key))


def progress_bar(total: int | None, description: str, progress: bool | None) -> tqdm:
    """Return a bar to use in a ``with`` block.

    ``progress=None`` shows it only on long runs, and never inside a task of `run_tasks`.
    """
    automatic = progress is None and not _inside_task.get()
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
    on_result: Callable[[Result], None] | None = None,
) -> list[Result]:
    """Return ``[function(task) for task in tasks]``, computed through joblib.

    ``n_jobs=None`` is one process, unless `joblib.parallel_config` says otherwise. BLAS runs on
    one thread, so that sums are taken in the same order, and results are the same to the last
    bit, for any ``n_jobs``. ``on_result`` is called here, with each result as it arrives; joblib's
    old "multiprocessing" backend cannot do that.

    >>> run_tasks(abs, [-2, 1])
    [2, 1]
    """
    calls = [joblib.delayed(_Call(function, *numbered))() for numbered in enumerate(tasks)]
    return_as = "list" if on_result is None else "generator_unordered"
    results = {}
    # The outer limit keeps a thread that ends its task from lifting the limit of the others.
    with progress_bar(len(calls), description, progress) as bar, one_blas_thread():
        for position, result in _ParallelWithBar(bar, n_jobs=n_jobs, return_as=return_as)(calls):
            results[position] = result
            if on_result is not None:
                on_result(result)
    return [results[position] for position in range(len(calls))]


@dataclass(frozen=True, eq=False, repr=False)
class _Call:
    """A task with its arguments inside.

    The Dask backend would store a large argument on one worker alone, and lose it with that worker.
    """

    function: Callable[[Any], Any]
    position: int
    task: Any

    def __call__(self) -> tuple[int, Any]:
        token = _inside_task.set(True)
        try:
            with one_blas_thread():
                return self.position, self.function(self.task)
        finally:
            _inside_task.reset(token)


class _ParallelWithBar(joblib.Parallel):
    """Reports through joblib's hook, because some backends cannot yield results one by one."""

    def __init__(self, bar: tqdm, **options: Any) -> None:
        super().__init__(**options)
        self._bar = bar

    def print_progress(self) -> None:
        self._bar.update(self.n_completed_tasks - self._bar.n)
