"""Names that the user gives for parts of a module."""

from collections.abc import Iterable

from hloopt.driver import Producer
from hloopt.ir import HloError, Module
from hloopt.trace import Trace


def refuse_names_of_the_input(
    producer: Producer, trace: Trace, names: Iterable[str | None]
) -> None:
    """Say so if a name is gone from the chosen stage but is in the input, where `run` and
    `--check` find theirs. A similar name in the chosen stage would be another instruction."""
    position = producer.position_in(trace)
    wanted = {name.removeprefix("%") for name in names if name}
    missing = wanted - _names_in(trace[position].module)
    if missing and (lost := missing & _names_in(trace[0].module)):
        raise HloError(
            f"%{min(lost)} is no longer in stage {position}, {trace[position].name}; "
            f"the input has it: {producer.source.location}@0"
        )


def _names_in(module: Module) -> set[str]:
    computations = {computation.name for computation in module.computations()}
    return computations | {op.name for op in module.instructions()}
