"""The threads of a single fit.

A fit takes the threads that BLAS was allowed, and gives each a share of the rows instead. So
whatever limits BLAS limits the fit too: ``OMP_NUM_THREADS``, threadpoolctl, or a joblib worker.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, nullcontext
from contextvars import copy_context
from functools import cache, lru_cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Tile = TypeVar("Tile")
Part = TypeVar("Part")

#: BLAS starts no threads on fewer elements than this, and gains from them from this many columns.
_THREADED, _WIDE = 8192, 128
#: Work is cut into this many shares, if it has enough tiles to repay starting a thread.
_SHARES, _FEWEST_TILES = 4, 24


def in_shares(function: Callable[[list[Tile]], Part], tiles: Iterable[Tile]) -> list[Part]:
    """Call a function on shares of some cache-sized tiles, side by side, and return its results.

    The shares depend on the tiles alone, so their sum is the same for any number of threads.
    """
    tiles = list(tiles)
    if len(tiles) < _FEWEST_TILES:
        return [function(tiles)]
    shares = [tiles[first::_SHARES] for first in range(_SHARES)]
    if (threads := min(_shared_limit.spare_threads, _SHARES)) == 1:
        return [function(share) for share in shares]
    # The context holds NumPy's floating-point settings.
    pool = _pool(threads, os.getpid())
    running = [pool.submit(copy_context().run, function, share) for share in shares]
    return [each.result() for each in running]


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """Keep threads between calls, since a new one is slow to reach a core. A fork gets its own."""
    return ThreadPoolExecutor(threads, "plinkglm")


def add_shares(function: Callable[[list[Tile]], tuple], tiles: Iterable[Tile]) -> tuple:
    """Add up, entry by entry, the tuples that `in_shares` gets from a function."""
    first, *others = in_shares(function, tiles)
    return tuple(map(sum, zip(first, *others, strict=True))) if others else first


def blas_threads_for(rows: int, columns: int) -> AbstractContextManager:
    """Return a context that holds BLAS to one thread, unless the design is wide.

    A fit makes thousands of small products. Their threads wait for each other by spinning, which
    makes it many times slower whenever another program is using a core.
    """
    return _shared_limit if rows * columns >= _THREADED and columns < _WIDE else nullcontext()


class _SharedLimit(AbstractContextManager):
    """The limit is global, so of overlapping fits the first sets it and the last lifts it."""

    def __init__(self) -> None:
        self._lock, self._users, self._limit = threading.Lock(), 0, ExitStack()
        #: How many threads BLAS had before the limit, and 1 while there is none.
        self.spare_threads = 1

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                pools = _thread_pools(len(sys.modules)).select(user_api="blas").lib_controllers
                self.spare_threads = min((pool.num_threads for pool in pools), default=1)
                self._limit.enter_context(one_blas_thread())
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.close()
                self.spare_threads = 1


_shared_limit = _SharedLimit()


def one_blas_thread() -> AbstractContextManager:
    """Return a context in which BLAS has one thread."""
    return _thread_pools(len(sys.modules)).limit(limits=1, user_api="blas")


@lru_cache(maxsize=1)
def _thread_pools(modules_imported: int) -> ThreadpoolController:
    """Search the loaded libraries, which takes milliseconds, again only after an import."""
    return ThreadpoolController()
