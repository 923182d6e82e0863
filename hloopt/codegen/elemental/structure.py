"""Ops that name or group values."""

import cmath

import numpy as np

from hloopt import ops
from hloopt.codegen.element import Element, join, register_type
from hloopt.codegen.elemental.emitter import Emitter, emits, unsupported
from hloopt.codegen.index import Indices
from hloopt.codegen.memory import Buffer
from hloopt.codegen.value import POINTER


@emits(ops.Constant)
def constant(e: Emitter, op: ops.Constant, index: Indices) -> Element:
    if not op.shape.is_array:
        raise unsupported(op, "a kernel cannot hold a tuple constant")
    type, number = op.shape.element_type, op.literal.splat_number
    if number is None:
        table = e.function.named(POINTER, e.function.unit.table(op.literal.array.tobytes()))
        return e.load(Buffer(table, op.shape.plain), index)
    if not cmath.isnan(number):
        return e.number(type, number)
    splat = op.literal.splat
    # Through its bits, since a cast would quieten a signalling NaN.
    register = register_type(type)
    wide = np.float32 if register == "float" else np.float64
    parts = np.array([splat]).view(wide) if type.bits >= 32 else np.array([splat]).astype(wide)
    bits = parts.view(f"u{parts.itemsize}")
    integer = f"i{8 * parts.itemsize}"
    return join([e.function.constant(integer, int(each)).bitcast(register) for each in bits])


@emits(ops.Copy, ops.OptimizationBarrier, ops.Domain)
def same(e: Emitter, op: ops.Copy, index: Indices) -> Element | list[Element]:
    if op.shape.is_tuple:
        return e.read_all(op.operand, index)
    return e.read_as(op.shape.element_type, op.operand, index)


@emits(ops.Tuple)
def group(e: Emitter, op: ops.Tuple, index: Indices) -> list[Element]:
    return [element for operand in op.operands for element in e.read_all(operand, index)]


@emits(ops.GetTupleElement)
def pick(e: Emitter, op: ops.GetTupleElement, index: Indices) -> Element | list[Element]:
    if isinstance(op.operand, ops.Tuple):
        return e.read_all(op.operand.operands[op.index], index)
    if not all(part.is_array for part in op.operand.shape.elements):
        raise unsupported(op, "a kernel cannot take a nested tuple apart")
    return e.read_all(op.operand, index)[op.index]
