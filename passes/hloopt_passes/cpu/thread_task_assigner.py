from hloopt import ops
from hloopt.analysis import sequential_computations
from hloopt.ir import Instruction, Module
from hloopt.machine import time_of, work_of
from hloopt.rewrite import current_cpu, module_pass
from hloopt_passes.cpu._partitions import set_partitions

_LOOPS = (
    *(ops.Rearrangement, ops.Concatenate, ops.Pad, ops.Copy, ops.Iota, ops.Map, ops.Reduction),
    *(ops.DynamicSlice, ops.DynamicUpdateSlice, ops.Gather, ops.Convolution),
    *(ops.SelectAndScatter, ops.Sort, ops.TopK),
)
_TASKS_PER_CORE = 4
_SHARES_PER_FURTHER_DOT_TASK = 40
"""Each task of a dot packs its own copy of an operand."""


@module_pass("thread-task-assigner")
def thread_task_assigner(
    module: Module, *, max_parallelism: int | None = None, task_microseconds: int = 10
) -> None:
    """Split long loops into tasks for several threads, as `outer_dimension_partitions`.

    Each task gets at least `task_microseconds` of estimated work. `max_parallelism` defaults to
    a few tasks for each of this machine's cores, so that one which starts late does less.
    """
    cpu = current_cpu()
    most = max_parallelism or (_TASKS_PER_CORE * cpu.cores if cpu.cores > 1 else 1)
    for computation in sequential_computations(module):
        for op in filter(_is_parallel_loop, computation.instructions):
            tasks = most
            if task_microseconds > 0:
                microseconds = time_of(cpu, work_of(op)._replace(cores=1)).seconds * 1e6
                tasks = min(most, _tasks_for(op, microseconds / task_microseconds, cpu.cores))
            if partitions := _partitions(op, tasks):
                set_partitions(op, partitions)


def _tasks_for(op: Instruction, shares: float, cores: int) -> int:
    """How many tasks so many shares of work make. Each core gets as many as the others."""
    if shares < cores:
        return int(shares)
    each = shares / cores / (_SHARES_PER_FURTHER_DOT_TASK if isinstance(op, ops.Dot) else 1)
    return cores << max(int(each).bit_length() - 1, 0)


def _is_parallel_loop(op: Instruction) -> bool:
    if isinstance(op, ops.Fusion):
        is_loop = op.kind in ("kLoop", "kInput") and not isinstance(op.body.root, ops.Scatter)
        return is_loop and not op.has_side_effects
    if isinstance(op, ops.Dot):
        return not op.shape.element_type.is_complex  # the runtime shares out a BLAS call itself
    return (op.is_elementwise or isinstance(op, _LOOPS)) and not op.has_side_effects


def _partitions(op: Instruction, tasks: int) -> list[int]:
    """Into how many parts each outer dimension is cut, from the most major."""
    _, shape = next(op.shape.leaves(), ((), op.shape))
    counts = []
    for axis in shape.layout.major_to_minor if not shape.is_dynamic else ():
        if tasks > 1:
            counts.append(max(min(tasks, shape.dims[axis]), 1))
            tasks //= counts[-1]
    return counts if max(counts, default=1) > 1 else []
