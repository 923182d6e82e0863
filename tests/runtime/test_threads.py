from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np

import hloopt
from hloopt.codegen import llvm
from hloopt.runtime.threads import MOST_TASKS, ThreadPool

COUNT = """define void @count(ptr %counts, i64 %task) {
  %own = getelementptr i64, ptr %counts, i64 %task
  atomicrmw add ptr %own, i64 1 monotonic
  ret void
}"""
LOOP = """
test { s = (s32[], f32[64,64]) parameter(0)  i = get-tuple-element(s), index=0
  n = s32[] constant(100)  ROOT more = compare(i, n), direction=LT }
step { s = (s32[], f32[64,64]) parameter(0)  i = get-tuple-element(s), index=0
  x = get-tuple-element(s), index=1  one = s32[] constant(1)  j = add(i, one)
  ones = f32[64,64] iota(), iota_dimension=0  y = add(x, ones)  ROOT t = tuple(j, y) }
ENTRY main { x = f32[64,64] parameter(0)  zero = s32[] constant(0)  s = tuple(zero, x)
  ROOT w = (s32[], f32[64,64]) while(s), condition=test, body=step }"""


@cache
def pool_and_kernel():
    pool = ThreadPool(3)
    pool.prepare()
    return pool, llvm.load_for_host(COUNT, "count", optimize=False)


def run_jobs(seed):
    (pool, kernel), counts = pool_and_kernel(), np.zeros(MOST_TASKS, np.int64)
    expected = counts.copy()
    for tasks in np.random.default_rng(seed).choice([1, 2, 3, 7, MOST_TASKS], 200).tolist():
        pool.share_tasks(kernel.addresses["count"], counts.ctypes.data, tasks)
        expected[:tasks] += 1
        assert np.array_equal(counts, expected)
        if tasks % 2:
            pool.rest()


def test_each_task_runs_once_before_the_call_returns():
    run_jobs(0)


def test_several_callers_at_once():
    pool_and_kernel()
    with ThreadPoolExecutor(3) as callers:
        list(callers.map(run_jobs, range(3)))


def test_a_compiled_loop_shares_its_kernels_out():
    passes = "kernel-fusion,thread-task-assigner{max_parallelism=3,task_microseconds=0}"
    run = hloopt.compile(hloopt.parse(LOOP), passes=passes)
    assert run.program.shares_tasks
    assert any("compiled as" in thunk.title for thunk in run.program.thunks)
    assert run(np.zeros((64, 64), np.float32))[1][:, 5].tolist() == list(range(0, 6400, 100))
