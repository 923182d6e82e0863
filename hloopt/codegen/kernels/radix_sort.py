"""A CPU's sort for long rows whose comparator orders one key of up to 32 bits.

Each element becomes a word that holds its key above its position. A stable pass for each byte of
the key then moves the words between the two halves of the scratch row.
"""

from functools import cache

from hloopt import ops
from hloopt.codegen.element import real
from hloopt.codegen.elemental.elementwise import order_key
from hloopt.codegen.elemental.emitter import Emitter
from hloopt.codegen.index import Indices, computed, placed
from hloopt.codegen.kernels.context import Context
from hloopt.codegen.memory import Buffer
from hloopt.codegen.value import I32, I64, Value
from hloopt.codegen.writer import Variable
from hloopt.ir import S32, S64, Instruction, Shape
from hloopt.ops.rules import other_axes

_SHORTEST_ROW = 64
_DIGITS = 256
_LARGEST_COMPARATOR = 64


def sorted_operand(op: ops.Sort) -> int | None:
    """The number of the operand whose key decides the order, if this kernel suits `op`."""
    comparator, size = op.to_apply, op.operands[0].shape.dims[op.dimension]
    compare = comparator.root
    if not (isinstance(compare, ops.Compare) and compare.direction in ("LT", "GT")):
        return None
    type = compare.lhs.shape.element_type
    is_total = type.is_integer or (type.is_float and compare.orders_nans)
    if not (is_total and type.bits <= 32 and _SHORTEST_ROW <= size < 2**31):
        return None
    if len(comparator.instructions) > _LARGEST_COMPARATOR:
        return None
    firsts, seconds = comparator.parameters[::2], comparator.parameters[1::2]
    pairs = enumerate(zip(firsts, seconds, strict=True))
    return next((n for n, pair in pairs if _is_same_function(compare.operands, pair)), None)


def _is_same_function(results: tuple[Instruction, ...], arguments: tuple[Instruction, ...]) -> bool:
    """Whether each of two results is the same function of its own argument alone."""

    @cache
    def match(x: Instruction, y: Instruction) -> bool:
        if x.is_parameter or y.is_parameter:
            return (x, y) == arguments and x.shape is y.shape
        if x.called or x.has_side_effects or len(x.operands) != len(y.operands):
            return False
        is_alike = (type(x), x.shape, x.attribute_values) == (type(y), y.shape, y.attribute_values)
        return is_alike and all(map(match, x.operands, y.operands))

    return match(*results)


def write_radix_sort(context: Context, op: ops.Sort, operand: int) -> None:
    dims = op.operands[0].shape.dims
    size, others = dims[op.dimension], other_axes(len(dims), [op.dimension])
    words = context.scratch(Shape(S64, [*(dims[dim] for dim in others), 2 * size]))

    def sort_row(e: Emitter, row: Indices) -> None:
        function = e.function
        counts = Buffer(function.stack(I32, _DIGITS), Shape(S32, [_DIGITS]), changes=True)

        def at(position: Value) -> Indices:
            return placed(len(dims), (others, row), ([op.dimension], [computed(position, size)]))

        def slot(number: Value) -> Indices:
            return (*row, computed(number, 2 * size))

        def next_place(word: Value, shift: Value) -> Value:
            digit = (computed(word >> shift & _DIGITS - 1, _DIGITS),)
            place = real(e.load(counts, digit))
            e.store(counts, digit, place + 1)
            return place.resize(I64)

        with function.loop(0, size) as position:
            key = _unsigned_key(e, op, operand, at(position))
            e.store(words, slot(position), key.resize(I64) << 32 | position)
        with function.loop(0, 4) as byte:
            shift, source = byte * 8 + 32, (byte & 1) * size
            with function.loop(0, _DIGITS) as digit:
                e.store(counts, (computed(digit, _DIGITS),), function.constant(I32, 0))
            with function.loop(0, size) as number:
                next_place(real(e.load(words, slot(source + number))), shift)
            _count_to_starts(e, counts)
            with function.loop(0, size) as number:
                word = real(e.load(words, slot(source + number)))
                e.store(words, slot(size - source + next_place(word, shift)), word)
        with function.loop(0, size) as number:
            origin = at(real(e.load(words, slot(number))) & (1 << 32) - 1)
            for output, x in zip(context.outputs, op.operands, strict=True):
                e.store(output, at(number), e.read_as(output.shape.element_type, x, origin))

    context.each_scalar([dims[dim] for dim in others], sort_row)


def _unsigned_key(e: Emitter, op: ops.Sort, operand: int, index: Indices) -> Value:
    """32 bits that are the smaller, the earlier the element belongs."""
    compare, parameter = op.to_apply.root, op.to_apply.parameters[2 * operand]
    assert isinstance(compare, ops.Compare)
    element = e.read_as(parameter.shape.element_type, op.operands[operand], index)
    inner = Emitter(e.function, e.target, {}, 0, e.function.scope, arguments={parameter: element})
    key, type = real(inner.read(compare.lhs)), compare.lhs.shape.element_type
    key = order_key(compare, key) if type.is_float else key.resize(I32, signed=type.is_signed)
    key = key if type.is_unsigned else key ^ 1 << 31
    return key if compare.direction == "LT" else ~key


def _count_to_starts(e: Emitter, counts: Buffer) -> None:
    """Replace each count by the sum of those before it."""
    total = Variable(e.function.constant(I32, 0))
    with e.function.loop(0, _DIGITS) as digit:
        index, start = (computed(digit, _DIGITS),), total.get()
        total.set(start + real(e.load(counts, index)))
        e.store(counts, index, start)
