"""The threads that share the tasks of a CPU kernel.

Python takes over 100 microseconds to hand work to a thread, so the hand-over is native code. While
a module runs, its workers spin for a moment between kernels; once it returns they sleep.
"""

import ctypes
import os
import sys
from contextlib import suppress
from functools import cache
from threading import Lock, Thread

import numpy as np

from hloopt.codegen import llvm
from hloopt.machine.cpu import usable_cores

MOST_TASKS = 1024
SHARE_TASKS = "hloopt_share_tasks"
"""The symbol of `void(ptr kernel, ptr buffers, i64 tasks)`, which returns when all have run."""

_SPINS = 1 << 14
"""A few hundred microseconds."""
_LINE = 16
"""Words that different threads write lie this far apart, so that they share no cache line."""
# The board is an array of 64-bit words. A job's number is a multiple of `_JOB_STEP` plus its count
# of tasks. A task is taken by raising its claim to that number, so a late worker can take none.
_JOB, _KERNEL, _BUFFERS, _PATIENCE = range(4)
_IN_USE, _TASKS_LEFT, _FINISHED_JOB, _CLAIMS = range(_LINE, 5 * _LINE, _LINE)
_SEATS = _CLAIMS + MOST_TASKS
"""A line for each thread, the caller first: whether it sleeps, and the lock that it sleeps on."""
_JOB_STEP = 2 * MOST_TASKS

_ROUTINES = """
define internal void @wake(i64 %seat) nounwind {{
  %asleep = getelementptr [{line} x i64], ptr {seats}, i64 %seat
  %slept = atomicrmw xchg ptr %asleep, i64 0 seq_cst
  %must_wake = trunc i64 %slept to i1
  br i1 %must_wake, label %release, label %end
release:
  %lock_at = getelementptr i64, ptr %asleep, i64 1
  %lock = load ptr, ptr %lock_at
  call void {release_lock}(ptr %lock)
  ret void
end:
  ret void
}}

define internal i64 @await_change(i64 %seat, ptr %word, i64 %old) nounwind {{
entry:
  br label %look
look:
  %spins = phi i64 [0, %entry], [%more_spins, %spin], [0, %sleep]
  %new = load atomic i64, ptr %word acquire, align 8
  %same = icmp eq i64 %new, %old
  br i1 %same, label %spin, label %end
spin:
  {pause}
  %more_spins = add i64 %spins, 1
  %patience = load atomic i64, ptr {patience} monotonic, align 8
  %patient = icmp ult i64 %spins, %patience
  br i1 %patient, label %look, label %lie_down
lie_down:
  %asleep = getelementptr [{line} x i64], ptr {seats}, i64 %seat
  store atomic i64 1, ptr %asleep seq_cst, align 8
  %latest = load atomic i64, ptr %word seq_cst, align 8
  %missed = icmp ne i64 %latest, %old
  br i1 %missed, label %wake_itself, label %sleep
wake_itself:
  call void @wake(i64 %seat)
  br label %sleep
sleep:
  %lock_at = getelementptr i64, ptr %asleep, i64 1
  %lock = load ptr, ptr %lock_at
  call i32 {acquire_lock}(ptr %lock, i32 1)
  br label %look
end:
  ret i64 %new
}}

; Each seat starts at its own share of the tasks, whose data the last kernel left in its cache.
define internal void @take_tasks(i64 %seat, i64 %job) nounwind {{
entry:
  %tasks = urem i64 %job, {job_step}
  %scaled = mul i64 %seat, %tasks
  %share = udiv i64 %scaled, {seat_count}
  %first = call i64 @llvm.umax.i64(i64 %share, i64 %seat)
  br label %claim
claim:
  %step = phi i64 [0, %entry], [%next_step, %next]
  %ahead = add i64 %first, %step
  %task = urem i64 %ahead, %tasks
  %claim_at = getelementptr i64, ptr {claims}, i64 %task
  %earlier = atomicrmw umax ptr %claim_at, i64 %job acq_rel
  %is_own = icmp ult i64 %earlier, %job
  br i1 %is_own, label %run, label %next
run:
  %kernel = load ptr, ptr {kernel}
  %buffers = load ptr, ptr {buffers}
  call void %kernel(ptr %buffers, i64 %task)
  %left = atomicrmw sub ptr {tasks_left}, i64 1 acq_rel
  %was_last = icmp eq i64 %left, 1
  br i1 %was_last, label %finish, label %next
next:
  %next_step = add i64 %step, 1
  %more = icmp ult i64 %next_step, %tasks
  br i1 %more, label %claim, label %end
finish:
  store atomic i64 %job, ptr {finished_job} seq_cst, align 8
  call void @wake(i64 0)
  br label %end
end:
  ret void
}}

define void @work(i64 %seat) nounwind {{
entry:
  br label %again
again:
  %last_job = phi i64 [0, %entry], [%job, %again]
  %job = call i64 @await_change(i64 %seat, ptr {job}, i64 %last_job)
  call void @take_tasks(i64 %seat, i64 %job)
  br label %again
}}

; The workers serve one caller at a time. Any other runs its tasks itself.
define void @{share_tasks}(ptr %kernel, ptr %buffers, i64 %tasks) nounwind {{
entry:
  %in_use = atomicrmw xchg ptr {in_use}, i64 1 acquire
  %is_alone = trunc i64 %in_use to i1
  br i1 %is_alone, label %alone, label %post
alone:
  %task = phi i64 [0, %entry], [%next_task, %alone]
  call void %kernel(ptr %buffers, i64 %task)
  %next_task = add i64 %task, 1
  %more_tasks = icmp ult i64 %next_task, %tasks
  br i1 %more_tasks, label %alone, label %end
post:
  %last_job = load atomic i64, ptr {job} monotonic, align 8
  %round = and i64 %last_job, -{job_step}
  %next_round = add i64 %round, {job_step}
  %job = or i64 %next_round, %tasks
  store ptr %kernel, ptr {kernel}
  store ptr %buffers, ptr {buffers}
  store atomic i64 %tasks, ptr {tasks_left} monotonic, align 8
  store atomic i64 {spins}, ptr {patience} monotonic, align 8
  store atomic i64 %job, ptr {job} seq_cst, align 8
  %wanted = call i64 @llvm.umin.i64(i64 %tasks, i64 {seat_count})
  br label %rouse
rouse:
  %seat = phi i64 [0, %post], [%next_seat, %rouse]
  call void @wake(i64 %seat)
  %next_seat = add i64 %seat, 1
  %more_seats = icmp ult i64 %next_seat, %wanted
  br i1 %more_seats, label %rouse, label %join
join:
  call void @take_tasks(i64 0, i64 %job)
  call i64 @await_change(i64 0, ptr {finished_job}, i64 %last_job)
  store atomic i64 0, ptr {in_use} release, align 8
  br label %end
end:
  ret void
}}
"""
_PAUSES = {
    "x86_64": "call void @llvm.x86.sse2.pause()",
    **dict.fromkeys(["aarch64", "arm64"], "call void @llvm.aarch64.isb(i32 15)"),
}

_Work = ctypes.CFUNCTYPE(None, ctypes.c_int64)
_ShareTasks = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)
# Python's own locks are the portable way to sleep, and need no interpreter lock.
_allocate_lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
_acquire_lock = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(
    ("PyThread_acquire_lock", ctypes.pythonapi)
)
_current_core = ctypes.PyDLL(None).sched_getcpu if sys.platform == "linux" else None


class ThreadPool:
    """A worker for each core but the caller's. `share_tasks(kernel, buffers, tasks)` runs a kernel
    with them, and compiled loops find the same routine at `address`."""

    _workers: list[Thread] | None
    _starting: Lock
    _callers_core: int

    def __init__(self, cores: int) -> None:
        self._cores = cores
        self._board = np.zeros(_SEATS + cores * _LINE, np.uint64)
        self._code = llvm.load_for_host(self._source(), "work", SHARE_TASKS, optimize=False)
        self.address = self._code.addresses[SHARE_TASKS]
        self.share_tasks = _ShareTasks(self.address)
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)  # a child has none of the threads

    def prepare(self) -> None:
        """Get the workers ready for kernels of the calling thread."""
        if self._workers is None:
            self._start()
        if _current_core and (core := _current_core()) != self._callers_core:
            self._keep_off(core)

    def _start(self) -> None:
        with self._starting, suppress(RuntimeError):  # without workers, the caller does it all
            if self._workers is None:
                self._workers = []
                for seat in range(1, self._cores):
                    worker = Thread(None, self._work, "hloopt-worker", [seat], daemon=True)
                    worker.start()
                    self._workers.append(worker)

    def _work(self, seat: int) -> None:
        """It never returns, so its frame keeps the board and the code alive as Python exits."""
        _Work(self._code.addresses["work"])(seat)

    def _keep_off(self, core: int) -> None:
        """Linux often wakes a thread on its waker's core, where it waits for milliseconds."""
        self._callers_core = core
        with suppress(OSError):  # a sandbox may forbid it
            allowed = os.sched_getaffinity(os.getpid())
            for worker in self._workers or ():
                os.sched_setaffinity(worker.native_id or 0, allowed - {core} or allowed)

    def rest(self) -> None:
        """Let the workers sleep at once, since no kernel follows."""
        self._board[_PATIENCE] = 0

    def _reset(self) -> None:
        self._workers = None
        self._board[:], self._callers_core, self._starting = 0, -1, Lock()
        for seat in range(self._cores):
            self._board[_SEATS + seat * _LINE + 1] = lock = _allocate_lock()
            _acquire_lock(lock, 1)

    def _source(self) -> str:
        words = {
            "job": _JOB,
            "kernel": _KERNEL,
            "buffers": _BUFFERS,
            "patience": _PATIENCE,
            "in_use": _IN_USE,
            "tasks_left": _TASKS_LEFT,
            "finished_job": _FINISHED_JOB,
            "claims": _CLAIMS,
            "seats": _SEATS,
        }
        addresses = {name: self._board[at:].ctypes.data for name, at in words.items()}
        for name in "acquire_lock", "release_lock":
            function = getattr(ctypes.pythonapi, f"PyThread_{name}")
            addresses[name] = ctypes.cast(function, ctypes.c_void_p).value or 0
        return _ROUTINES.format(
            **{name: f"inttoptr (i64 {address} to ptr)" for name, address in addresses.items()},
            pause=_PAUSES.get(llvm.host()[0].partition("-")[0], ""),
            share_tasks=SHARE_TASKS,
            seat_count=self._cores,
            line=_LINE,
            job_step=_JOB_STEP,
            spins=_SPINS,
        )


@cache
def thread_pool() -> ThreadPool:
    return ThreadPool(usable_cores())
