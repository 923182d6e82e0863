"""Multiplication of complex matrices by BLAS, shared among Python's threads.

BLAS's threads wait for each other by spinning, so one that loses its core stalls the rest, and
they go on spinning against the next kernel. Here BLAS runs on one thread for each slab instead.
"""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import numpy as np

from hloopt.ir import Array
from hloopt.machine.cpu import usable_cores

_MULTIPLIES_PER_SLAB = 1 << 22
"""Less work does not repay handing it to a thread of Python's."""

_lock = threading.Lock()
_calls = 0
_users_threads: list[int] = []


def matmul(lhs: Array, rhs: Array, result: Array) -> None:
    """The three have the same batch dimensions."""
    axis = max(range(result.ndim), key=lambda axis: _fitness(result, axis))
    size = result.shape[axis]
    wanted = round(result.size * lhs.shape[-1] / _MULTIPLIES_PER_SLAB)
    slabs = max(min(usable_cores(), size, wanted), 1)

    def multiply(slab: int) -> None:
        part = (*[slice(None)] * axis, slice(size * slab // slabs, size * (slab + 1) // slabs))
        left = lhs if axis == result.ndim - 1 else lhs[part]
        right = rhs if axis == result.ndim - 2 else rhs[part]
        with np.errstate(all="ignore"):
            np.matmul(left, right, result[part])

    with _single_threaded():
        share_tasks(multiply, slabs)


@cache
def _workers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(usable_cores() - 1, 1), "hloopt-worker")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_workers.cache_clear)  # a child has none of the threads


def share_tasks(run: Callable[[int], object], count: int) -> None:
    """The caller works too, and takes over the tasks of any worker that is slow to start."""
    tasks = list(reversed(range(count)))

    def work() -> None:
        while True:
            try:
                task = tasks.pop()
            except IndexError:
                return
            run(task)

    helpers = []
    try:
        with suppress(RuntimeError):  # once the main thread has ended, the pool takes no work
            for _ in range(min(count, usable_cores()) - 1):
                helpers.append(_workers().submit(work))
        work()
    finally:  # even on Ctrl-C, nothing may outlive the buffers
        tasks.clear()
        for helper in helpers:
            if not helper.cancel():
                helper.result()


def _fitness(result: Array, axis: int) -> tuple[bool, int]:
    """Slabs of a batch share nothing; slabs of rows or columns each pack the other matrix."""
    size = result.shape[axis]
    return axis < result.ndim - 2 and size % usable_cores() == 0, size


@cache
def _libraries() -> list[Any]:
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


@contextmanager
def _single_threaded() -> Iterator[None]:
    """The setting is the whole process's, so the last call to leave gives the user's back."""
    global _calls
    with _lock:
        if not _calls:
            _users_threads[:] = [library.get_num_threads() for library in _libraries()]
            for library in _libraries():
                library.set_num_threads(1)
        _calls += 1
    try:
        yield
    finally:
        with _lock:
            _calls -= 1
            if not _calls:
                for library, threads in zip(_libraries(), _users_threads, strict=True):
                    library.set_num_threads(threads)
