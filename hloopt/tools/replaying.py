"""The replays of a large dump's stages, shared out among child processes."""

import itertools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from hloopt.driver import Source
from hloopt.runtime.child import run_in_child
from hloopt.trace import Trace
from hloopt.trace.summary import Passes, changing_passes

_INSTRUCTIONS_FOR_A_CHILD = 60_000  # over all its stages; fewer do not repay its start


def replay_in_children(source: Source, trace: Trace, most: int) -> Callable[[], Passes] | None:
    """Starts on `changing_passes` with replays, and gives a function that waits for the result.

    `trace` is the dump at `source`. The result is None if it is too small to be worth a child.
    """
    sizes = [stage.instruction_count if stage.replayer else 0 for stage in trace]
    if (count := min(most, (total := sum(sizes)) // _INSTRUCTIONS_FOR_A_CHILD)) < 1:
        return None
    shares: list[list[int]] = [[] for _ in range(count)]
    for position, done in enumerate(itertools.accumulate(sizes)):
        shares[done * count // (total + 1)].append(position)
    pool = ThreadPoolExecutor(count)
    children = [pool.submit(run_in_child, _replay, source, each) for each in shares]
    pool.shutdown(wait=False)

    def wait() -> Passes:
        # What a child failed at is done here, where an error reaches the user.
        return [
            entry
            for child, share in zip(children, shares, strict=True)
            for entry in child.result().value or changing_passes(trace, True, share)
        ]

    return wait


def _replay(source: Source, positions: list[int]) -> Passes:
    return changing_passes(source.open_dump(), True, positions)
