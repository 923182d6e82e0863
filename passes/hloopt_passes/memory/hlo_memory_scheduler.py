from typing import Literal

from hloopt.analysis import MemoryProfile, dataflow, profile_order
from hloopt.ir import Computation, Module
from hloopt.rewrite import module_pass
from hloopt_passes.memory import _schedules

_ALGORITHMS = {
    "given": _schedules.given_order,
    "dfs": _schedules.deepest_operand_first,
    "list": _schedules.most_freed_first,
}


@module_pass("hlo-memory-scheduler")
def hlo_memory_scheduler(
    module: Module, *, algorithm: Literal["best", "given", "dfs", "list"] = "best"
) -> None:
    """Fix the order of each computation so that few bytes are live at once.

    `best` tries each algorithm and the present order, and keeps the one with the lowest peak.
    """
    profiles: dict[Computation, MemoryProfile] = {}
    for computation, flow in dataflow(module).items():
        needs = _schedules.dependencies(computation)
        if algorithm != "best":
            orders = [_ALGORITHMS[algorithm](flow, needs)]
        elif _schedules.has_one_order(needs):
            orders = [list(needs)]
        else:
            orders = [list(needs), *(each(flow, needs) for each in _ALGORITHMS.values())]
        candidates = (profile_order(flow, order, profiles) for order in orders)
        profiles[computation] = min(candidates, key=lambda profile: profile.peak_bytes)
    for computation in module.computations():
        chosen = profiles.get(computation)
        computation.reorder(chosen.steps if chosen else computation.sequence())
    module.configure(is_scheduled=True)
