"""Calling a compiled module: from threads, after a fork, and until Ctrl-C."""

import itertools
import multiprocessing
import signal
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest

import hloopt

PLATFORMS = ["cpu", "cuda-sim"]
LAYER = """
ENTRY main {
  x = f32[256,256] parameter(0)
  twice = f32[256,256] add(x, x)
  product = f32[256,256] dot(twice, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}
  ROOT result = f32[256,256] reverse(product), dimensions={0}
}"""
NESTED_LOOPS = """
inner_test {
  state = (s64[], s64[], f32[]) parameter(0)
  j = s64[] get-tuple-element(state), index=0
  limit = s64[] get-tuple-element(state), index=1
  ROOT more = pred[] compare(j, limit), direction=LT
}
inner_step {
  state = (s64[], s64[], f32[]) parameter(0)
  j = s64[] get-tuple-element(state), index=0
  limit = s64[] get-tuple-element(state), index=1
  x = f32[] get-tuple-element(state), index=2
  one = s64[] constant(1)
  next = s64[] add(j, one)
  y = f32[] cosine(x)
  ROOT result = (s64[], s64[], f32[]) tuple(next, limit, y)
}
outer_test {
  state = (s64[], s64[], f32[]) parameter(0)
  total = s64[] get-tuple-element(state), index=0
  enough = s64[] constant(5000000)
  ROOT more = pred[] compare(total, enough), direction=LT
}
outer_step {
  state = (s64[], s64[], f32[]) parameter(0)
  total = s64[] get-tuple-element(state), index=0
  limit = s64[] get-tuple-element(state), index=1
  x = f32[] get-tuple-element(state), index=2
  zero = s64[] constant(0)
  start = (s64[], s64[], f32[]) tuple(zero, limit, x)
  inner = (s64[], s64[], f32[]) while(start), condition=inner_test, body=inner_step
  turns = s64[] get-tuple-element(inner), index=0
  y = f32[] get-tuple-element(inner), index=2
  sum = s64[] add(total, turns)
  ROOT result = (s64[], s64[], f32[]) tuple(sum, limit, y)
}
ENTRY main {
  limit = s64[] parameter(0)
  zero = s64[] constant(0)
  x = f32[] constant(1)
  start = (s64[], s64[], f32[]) tuple(zero, limit, x)
  ROOT outer = (s64[], s64[], f32[]) while(start), condition=outer_test, body=outer_step
}"""


@cache
def compiled(text, platform):
    return hloopt.compile(hloopt.parse(text), platform)


def check_layer(platform, value):
    result = compiled(LAYER, platform)(np.full((256, 256), value, np.float32))
    assert set(result.flat) == {512 * value**2}


def python(source):
    command = [sys.executable, "-c", textwrap.dedent(source)]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)


@pytest.mark.parametrize("platform", PLATFORMS)
def test_no_result_shares_memory_with_anything(platform):
    text = """HloModule m, input_output_alias={ {0}: (0, {}) }
    ENTRY main { x = f32[2] parameter(0)  c = f32[2] constant({1, 2})  t = tuple(x, x, c, c) }"""
    run, x = compiled(text, platform), np.ones(2, np.float32)
    pairs = itertools.combinations([x, *run(x), *run(x)], 2)
    assert not any(np.shares_memory(*pair) for pair in pairs)


@pytest.mark.parametrize("view", [lambda x: x, lambda x: x.T[1:].view(np.int32), memoryview])
@pytest.mark.parametrize("layout", ["{1,0}", "{0,1}"])
def test_a_results_memory_is_used_again_only_when_nothing_views_it(view, layout):
    body = f"x = f32[] parameter(0)  y = f32[256,256]{layout} broadcast(x), dimensions={{}}"
    run = hloopt.compile(hloopt.parse(f"ENTRY main {{ {body} }}"))
    address = run(1.0).ctypes.data
    held = view(second := run(2.0))
    assert second.ctypes.data == address
    del second
    before = np.array(held)
    assert [run(float(n))[0, 0] for n in range(3, 7)] == [3, 4, 5, 6]
    assert np.array_equal(held, before)


@pytest.mark.parametrize("platform", PLATFORMS)
def test_several_threads_call_one_executable(platform):
    compiled(LAYER, platform)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check_layer, [platform] * 24, range(24)))


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("platform", PLATFORMS)
def test_a_forked_child_calls_its_parents_executable(platform):
    check_layer(platform, 1)
    child = multiprocessing.get_context("fork").Process(target=check_layer, args=(platform, 2))
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_a_thread_that_outlives_the_main_one_can_share_tasks():
    done = python("""
        import threading
        from hloopt.runtime import blas

        def work():
            threading.main_thread().join()
            blas.share_tasks(print, 3)

        blas.usable_cores = lambda: 2
        threading.Thread(target=work).start()
    """)
    assert (done.stdout.split(), done.stderr) == (["0", "1", "2"], "")


@pytest.mark.parametrize(("limit", "total"), [(7, 5_000_002), (3_000_000, 6_000_000)])
def test_a_compiled_loop_goes_on_where_it_paused(limit, total):
    run = compiled(NESTED_LOOPS, "cpu")
    assert any("compiled as" in thunk.title for thunk in run.program.thunks)
    assert run(np.int64(limit))[0] == total


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
@pytest.mark.parametrize("platform", PLATFORMS)
@pytest.mark.parametrize("limit", [0, 2**62], ids=["outer", "inner"])
def test_ctrl_c_ends_an_endless_loop(platform, limit):
    done = python(f"""
        import signal, numpy, hloopt

        run = hloopt.compile(hloopt.parse({NESTED_LOOPS!r}), {platform!r})
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            run(numpy.int64({limit}))
        except KeyboardInterrupt:
            print("interrupted")
    """)
    assert (done.stdout, done.stderr) == ("interrupted\n", "")
