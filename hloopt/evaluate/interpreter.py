"""Running a module, or one instruction."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from hloopt.evaluate.arguments import check_arguments
from hloopt.evaluate.constants import require_constants, with_fake_constants
from hloopt.evaluate.device import Device, Observer, unsupported
from hloopt.evaluate.draws import RandomSource
from hloopt.evaluate.limits import DEFAULT_LIMITS, LimitError, Limits
from hloopt.evaluate.network import Network
from hloopt.evaluate.shard_map import shard_map_devices
from hloopt.evaluate.values import Value, conform, literal_value, map_leaves
from hloopt.ir import HloError, Instruction, Module, UnsupportedError, depth_first
from hloopt.ops import Constant


def evaluate(
    module: Module,
    arguments: Sequence[Any],
    *,
    fake_constants: bool = False,
    limits: Limits = DEFAULT_LIMITS,
    seed: int = 0,
    call: int = 0,
    observer: Observer | None = None,
) -> Value:
    """The module's result, in fresh arrays.

    It runs on one device, or on all that an unpartitioned `shard_map` in it asks for. `rng` draws
    what it would in that `call`, counted from 0, of the module compiled with that `seed`.
    """
    count = shard_map_devices(module) or 1
    network = Network(1, count)
    random = partial(RandomSource, seed, call)
    return _run(module, [arguments] * count, network, fake_constants, limits, random, observer)[0]


def evaluate_replicated(
    module: Module,
    arguments_per_device: Sequence[Sequence[Any]],
    *,
    partitions: int | None = None,
    fake_constants: bool = False,
    limits: Limits = DEFAULT_LIMITS,
    seed: int = 0,
    call: int = 0,
    observer: Observer | None = None,
) -> list[Value]:
    """Each device's result. Device `replica * partitions + partition` takes those arguments.

    `partitions` defaults to the module's `num_partitions`; the rest of the devices are replicas.
    """
    partitions = module.config.num_partitions if partitions is None else partitions
    devices, declared = len(arguments_per_device), module.config.replica_count
    if not devices or partitions < 1 or devices % partitions:
        raise HloError(
            f"{devices} lists of arguments do not make replicas of {partitions} partitions"
        )
    replicas = devices // partitions
    if declared not in (1, replicas):
        raise HloError(
            f"{module.name} has replica_count={declared}, but got arguments for {replicas}"
        )
    network = Network(replicas, partitions)
    random = partial(RandomSource, seed, call)
    return _run(module, arguments_per_device, network, fake_constants, limits, random, observer)


def evaluate_op(
    op: Instruction, operand_values: Sequence[Value], *, limits: Limits = DEFAULT_LIMITS
) -> Value:
    """What `op` computes from these operands, for folding.

    Raises `UnsupportedError` if that depends on more than them, and `LimitError` past a limit.
    """
    if op.has_side_effects:
        raise unsupported(op, "it has side effects")
    if op.shape.is_dynamic:
        raise unsupported(op, "its size is dynamic")
    limits.require_bytes(op.shape.byte_size, op)
    return _guarded(partial(Device(limits).compute, op, operand_values))


def constant_value(op: Instruction, given: Mapping[Instruction, Value] | None = None) -> Value:
    """What `op` computes from constants, and from the `given` values of other instructions.

    Raises `UnsupportedError` if it cannot run an op, or needs a parameter that is not given.
    """
    values = dict(given or {})
    for each in depth_first([op], lambda x: () if x in values else x.operands):
        if each in values:
            continue
        if each.is_parameter:
            raise unsupported(each, "it is no constant")
        if not isinstance(each, Constant):
            values[each] = evaluate_op(each, [values[x] for x in each.operands])
        elif each.literal.is_elided or each.is_opaque:
            raise UnsupportedError(f"the values of %{each.name} are not in the text")
        else:
            values[each] = literal_value(each.literal)
    return values[op]


def _run(
    module: Module,
    arguments_per_device: Sequence[Sequence[Any]],
    network: Network,
    fake_constants: bool,
    limits: Limits,
    random_for_device: Callable[[int], RandomSource],
    observer: Observer | None,
) -> list[Value]:
    checked = [check_arguments(module, arguments) for arguments in arguments_per_device]
    if fake_constants:
        module = with_fake_constants(module, limits=limits)
    require_constants(module)

    def program(number: int) -> Value:
        device = Device(limits, network, number, random_for_device(number), observer)
        return conform(device.run(module.entry, checked[number]), module.entry.root.shape)

    return network.run([partial(_guarded, partial(program, n)) for n in range(len(checked))])


def _guarded(compute: Callable[[], Value]) -> Value:
    try:
        with np.errstate(all="ignore"):
            return map_leaves(partial(np.array, order="C"), compute())
    except MemoryError as error:
        raise LimitError(f"the interpreter ran out of memory: {error}") from None
    except RecursionError:
        raise LimitError("the computations are nested too deeply for the interpreter") from None
