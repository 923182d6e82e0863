"""Removing what nothing needs."""

from hloopt.ir import Computation, Instruction, Module, Shape
from hloopt.ops import CustomCall, Fusion, GetTupleElement, Tuple


def eliminate_dead_code(module: Module) -> None:
    """Remove the instructions, computations and fusion outputs that nothing needs."""
    # Callers go first: what they drop decides which outputs of a fusion are needed.
    for computation in reversed(module.computations()):
        if not (computation.callers or computation.is_entry):
            module.remove_computation(computation)
            continue
        if fusion := fusion_of(computation):
            _drop_unused_outputs(fusion)
        remove_dead_instructions(computation)


def fusion_of(computation: Computation) -> Fusion | None:
    """The fusion whose body this computation is, if any."""
    caller = next(iter(computation.callers), None)
    return caller if isinstance(caller, Fusion) and len(computation.callers) == 1 else None


def remove_dead_instructions(computation: Computation) -> None:
    """Remove what nothing needs: in a fused computation, parameters too."""
    fusion = fusion_of(computation)
    for op in computation.dead_ends():
        if _is_dead(op) and not _shards_its_operand(op):
            computation.remove_dead([op], _is_dead)
            if fusion:
                drop_unused_operands(fusion)
            computation.fired("unused", op)
    if fusion and drop_unused_operands(fusion):
        fusion.parent.fired("unused_fusion_operand", fusion, fusion)


def _is_dead(op: Instruction) -> bool:
    """`Computation.can_remove`, but for the frontend attributes that overrule it."""
    if op.is_removed:
        return False
    notes = op.annotations
    if notes.frontend_attributes:
        if notes.frontend_attribute("xla_disable_while_loop_dce") == "true":
            return False
        is_kernel = isinstance(op, CustomCall) and op.target == "tpu_custom_call"
        if is_kernel and notes.frontend_attribute("xla_allow_dce_side_effecting_op") == "true":
            return not (op.users or op.is_root or op.has_control_edges)
    return op.parent.can_remove(op)


def _shards_its_operand(op: Instruction) -> bool:
    """An unused sharding annotation still speaks for its operand, if that lives on."""
    if not isinstance(op, CustomCall) or op.target != "Sharding" or not op.operands:
        return False
    value = op.operands[0]
    return value.is_root or value.is_parameter or len(value.users) > 1


def _drop_unused_outputs(fusion: Fusion) -> None:
    body, root, outside = fusion.body, fusion.body.root, fusion.parent
    if not isinstance(root, Tuple) or not _outputs_may_change(fusion):
        return
    readers = [user for user in fusion.users if isinstance(user, GetTupleElement)]
    used = {reader.index for reader in readers}
    kept = [i for i, output in enumerate(root.operands) if i in used or output.has_side_effects]
    if len(readers) < len(fusion.users) or len(kept) == len(root.operands):
        return
    outputs, shapes = root.operands, [fusion.shape.elements[index] for index in kept]
    notes = fusion.annotations._replace(origin="")
    if len(kept) == 1:
        outside.update(fusion, shape=shapes[0], annotations=notes)
        for reader in readers:
            outside.replace_uses(reader, fusion)
            outside.move_control_edges(reader, fusion)
            outside.remove(reader)
        body.set_root(outputs[kept[0]])
        body.remove(root)
    else:
        outside.update(fusion, shape=Shape.tuple_of(shapes), annotations=notes)
        for reader in readers:
            outside.update(reader, index=kept.index(reader.index))
        body.set_operands(root, [outputs[index] for index in kept])
        shape = Shape.tuple_of(output.shape for output in root.operands)
        body.update(root, shape=shape, annotations=root.annotations._replace(origin=""))
    body.remove_dead(outputs)
    drop_unused_operands(fusion)
    outside.fired("unused_fusion_output", fusion, fusion)


def _outputs_may_change(fusion: Fusion) -> bool:
    root = fusion.body.root
    return bool(fusion.users) and not (
        fusion.is_root
        or fusion.is_opaque
        or fusion.kind == "kCustom"
        or fusion.has_control_edges
        or fusion.output_to_operand_aliasing
        or fusion.annotations.sharding
        or root.annotations.sharding
        or root.users
    )


def drop_unused_operands(fusion: Fusion) -> bool:
    """Remove the parameters that the body no longer reads, with their operands; say if any went."""
    body, operands = fusion.body, fusion.operands
    aliases = fusion.output_to_operand_aliasing
    aliased = {alias.operand for alias in aliases}
    needed = [
        bool(each.users) or each.is_root or each.has_control_edges or number in aliased
        for number, each in enumerate(body.parameters)
    ]
    if all(needed) or fusion.is_opaque:
        return False
    kept = [number for number, is_needed in enumerate(needed) if is_needed]
    for parameter, is_needed in zip(body.parameters, needed, strict=True):
        if not is_needed:
            body.remove(parameter)
    for number, parameter in enumerate(body.parameters):
        body.update(parameter, number=number)
    renumbered = [alias._replace(operand=kept.index(alias.operand)) for alias in aliases]
    fusion.parent.update(fusion, output_to_operand_aliasing=renumbered)
    fusion.parent.set_operands(fusion, [operands[number] for number in kept])
    fusion.parent.remove_dead(operands)
    return True
