"""A trial: an evaluation in f64 in which each instruction rounds, at random, as a compiler may.

Sizes of errors are standard deviations, in units of a type's epsilon times the value's size.
"""

import contextlib
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from hloopt import ops
from hloopt.analysis.dot_precision import dot_precision
from hloopt.evaluate import Value, evaluate_op
from hloopt.evaluate.elementwise import to_double
from hloopt.evaluate.values import convert, leaves, map_leaves, type_of, working_type
from hloopt.ir import F32, F64, Array, ElementType, HloError, Instruction, Shape
from hloopt.tools.check.distance import finite, is_inexact, root_mean_square, smallest_step

AMPLIFICATION = 4
"""A trial's errors over real ones. This is the judge's margin: it goes into the trials, and not
onto their results, so that every comparison that rounding can turn does turn in some of them."""

_ONE_ROUNDING = 0.21
_APPROXIMATION = 0.5
_PER_ROOT_OF_TERMS = 0.15
_BACKWARD = 0.25
_PER_EQUAL_TERM = 0.03
_MOST_EQUAL_TERMS = 1 << 14
_SHORT_BITS = 12
_PINNED = 8
"""No error is more than this many times the distance to a value that would be exact. So a
saturated tanh or softmax stays at 1, as it does on any machine."""
_F64_SLACK = 8
"""An f64 result has no wider one to go by, so its reference has errors too."""

_PRODUCTS = ops.Contraction, ops.Convolution
_COMBINING = ops.Reduce, ops.ReduceWindow, ops.Scatter, ops.SelectAndScatter
_COLLECTIVE = ops.AllReduceLike, ops.ReduceScatter, ops.CollectiveReduce
_ROUTINES = ops.Fft, ops.BatchNorm, ops.Cholesky, ops.TriangularSolve, ops.CustomCall
_SCALING = ops.Multiply, ops.Divide
_FUNCTIONS = ops.Transcendental, ops.Power, ops.Atan2

_ROUNDED_FACTORS = 0.5


class Trial:
    """An observer for a `Widened` module. Trials 2n and 2n + 1 make opposite errors.

    Every device makes the same ones, so that replicated values stay equal.
    """

    def __init__(self, own_shapes: Mapping[Instruction, Shape], number: int) -> None:
        self._own_shapes = own_shapes
        self._amplitude = (-1) ** number * AMPLIFICATION * math.sqrt(12)
        self._randoms: dict[int, np.random.Generator] = defaultdict(
            lambda: np.random.default_rng(number // 2)
        )

    def __call__(
        self, device: int, op: Instruction, operands: Sequence[Value], value: Value
    ) -> Value:
        shape = self._own_shapes.get(op)
        if shape is None or not (self._rounds(op) and any(map(is_inexact, leaves(value)))):
            return value
        random = self._randoms[device]
        if isinstance(op, _ROUTINES):
            value = self._on_moved_operands(op, operands, value, random)
        types = (leaf.element_type for _, leaf in shape.leaves())

        def rounded(array: Array) -> Array:
            own = next(types)
            if not (is_inexact(array) and array.size):
                return array
            error = _error_of(op, operands, to_double(array), own)
            return _on_grid(array, self._noise(op, array, own, error, random), own)

        return map_leaves(rounded, value)

    def _rounds(self, op: Instruction) -> bool:
        if isinstance(op, ops.CustomCall):
            return op.shape is self._own_shapes[op] or op.shape.is_tuple
        if isinstance(op, _COMBINING):
            return _is_arithmetic(op.called[-1].root)
        if isinstance(op, ops.Convert):  # one that quantises is exact, and has its own type still
            return op.shape.element_type.bits >= F64.bits
        is_modulus = isinstance(op, ops.Abs | ops.Sign) and op.operand.shape.element_type.is_complex
        return (
            is_modulus
            or _is_arithmetic(op)
            or isinstance(op, (*_PRODUCTS, *_COLLECTIVE, *_ROUTINES))
        )

    def _noise(
        self,
        op: Instruction,
        array: Array,
        own: ElementType,
        error: Array,
        random: np.random.Generator,
    ) -> Array:
        noise = self._draw(array, random) * error
        if isinstance(op, _SCALING) and any(map(_is_uniform, op.operands)):
            # A factor may be rounded anew, as x / c is x * (1 / c): then all elements lean one way.
            lean = (random.random() - 0.5) * self._amplitude * _ONE_ROUNDING * _precision(own)
            noise = noise + (error > 0) * lean * to_double(array)
        return np.asarray(noise)

    def _draw(self, like: Array, random: np.random.Generator) -> Array:
        parts = random.random((1 + (like.dtype.kind == "c"), *like.shape), np.float32) - 0.5
        return np.asarray(
            (parts[0] + 1j * parts[1] if len(parts) > 1 else parts[0]) * self._amplitude
        )

    def _on_moved_operands(
        self, op: Instruction, operands: Sequence[Value], value: Value, random: np.random.Generator
    ) -> Value:
        """A stable routine gives the exact result for slightly different operands."""
        own = next(leaf.element_type for _, leaf in self._own_shapes[op].leaves())
        size = _BACKWARD * _growth(op, operands) * _precision(working_type(own))
        size *= own.component.is_float

        def moved(x: Array) -> Array:
            if not is_inexact(x):
                return x
            return convert(np.asarray(x + finite(self._draw(x, random) * size * x)), type_of(x))

        with contextlib.suppress(HloError):
            return evaluate_op(op, [map_leaves(moved, each) for each in operands])
        return value


def _is_arithmetic(op: Instruction) -> bool:
    return isinstance(op, (ops.Add, ops.Subtract, ops.Fma, *_SCALING, *_FUNCTIONS))


def _is_uniform(op: Instruction) -> bool:
    return isinstance(op, ops.Broadcast) and not op.operand.shape.rank


def _precision(element_type: ElementType) -> float:
    return element_type.epsilon * (_F64_SLACK if element_type.component is F64 else 1)


def _on_grid(array: Array, noise: Array, own: ElementType) -> Array:
    """The sum, as a value of the type `own`. One that would overflow there stays as it is."""
    rounded = convert(convert(np.asarray(array + finite(noise)), own), type_of(array))
    return np.where(np.isfinite(rounded) & (noise != 0), rounded, array)


def _error_of(op: Instruction, operands: Sequence[Value], value: Array, own: ElementType) -> Array:
    """For each element, the typical error of computing it in the type `own`."""
    size, working = np.abs(value), _precision(working_type(own))
    last_place = _ONE_ROUNDING * _precision(own)
    if isinstance(op, _ROUTINES):
        inner = math.hypot(_APPROXIMATION, _PER_ROOT_OF_TERMS * _growth(op, operands)) * working
        return np.asarray(
            np.hypot(last_place * size, inner * np.fmax(size, root_mean_square(size)))
        )
    if isinstance(op, (*_PRODUCTS, *_COMBINING, *_COLLECTIVE)):
        return _error_of_sum(op, operands, value, own)
    error = _last_rounding(value, size, own)
    if isinstance(op, ops.Exp):  # exp(a) * exp(b) may become exp(a + b)
        error = error * np.hypot(1, np.abs(next(leaves(tuple(operands)))))
    is_approximate = isinstance(op, _FUNCTIONS) and not isinstance(op, ops.Sqrt)
    is_composite = own.is_complex and not isinstance(op, ops.Add | ops.Subtract | ops.Convert)
    if is_approximate or is_composite:
        to_one = np.minimum(np.abs(value - 1), np.abs(value + 1))
        return np.asarray(
            np.hypot(error, np.minimum(_APPROXIMATION * working * size, _PINNED * to_one))
        )
    return error


def _growth(op: Instruction, operands: Sequence[Value]) -> float:
    """The root of the number of roundings on the way to one element of a routine's result."""
    longest = max((max(x.shape, default=1) for x in leaves(tuple(operands))), default=1)
    return math.log2(longest + 1) if isinstance(op, ops.Fft) else math.sqrt(longest)


def _last_rounding(value: Array, size: Array, own: ElementType) -> Array:
    """The error of storing `value`. In f64, one that f32 holds too is taken to be exact."""
    usual = _ONE_ROUNDING * np.maximum(_precision(own) * size, smallest_step(own))
    if own.component is F64:
        own = ElementType.C64 if own.is_complex else F32
    return np.asarray(np.fmin(usual, _PINNED * np.abs(to_double(convert(value, own)) - value)))


def _error_of_sum(
    op: Instruction, operands: Sequence[Value], value: Array, own: ElementType
) -> Array:
    """That of adding the terms one after another, the worst of the usual orders."""
    terms, length = _terms(op, operands, value)
    size = np.abs(value)
    growth = _PER_ROOT_OF_TERMS * np.sqrt(terms)
    # Equal terms are all rounded the same way, so their errors add up and do not cancel.
    are_equal = size >= 0.99 * np.sqrt(terms) * length
    growth = np.maximum(growth, are_equal * _PER_EQUAL_TERM * np.minimum(terms, _MOST_EQUAL_TERMS))
    # A scatter or a collective stores each partial sum.
    is_stored = isinstance(op, (ops.Scatter, ops.SelectAndScatter, *_COLLECTIVE))
    inner = growth * _precision(own if is_stored else working_type(own))
    # A sum may be split into parts of its own type, which need not cancel as the whole does.
    parts = np.hypot(inner, _ONE_ROUNDING * _precision(own) * (length > size))
    error = np.minimum(parts * np.fmax(size, length), _PINNED * np.abs(size - length))
    # What is left where terms cancel has few bits too, but they lie far below those of the terms.
    fraction = np.ldexp(size, _SHORT_BITS - np.frexp(np.fmax(size, length))[1])
    is_count = (fraction == np.floor(fraction)) & ~(is_stored & (terms > 2))
    error = np.hypot(_last_rounding(value, size, own), error * ~is_count)
    return np.asarray(np.hypot(error, _ROUNDED_FACTORS * _operand_epsilon(op, own) * length))


def _operand_epsilon(op: Instruction, own: ElementType) -> float:
    """That of the narrower type to which a dot asks that its operands be rounded, or else 0."""
    if not isinstance(op, ops.Dot | ops.Convolution):
        return 0
    asked = 2.0 ** -(dot_precision(op.attributes).mantissa_bits or math.inf)
    return asked if asked > own.epsilon else 0


def _terms(op: Instruction, operands: Sequence[Value], value: Array) -> tuple[Array, Array]:
    """For each element of a sum, the number of its terms and the root of their summed squares."""
    arrays = list(leaves(tuple(operands)))

    def on(change: str) -> Array:
        """The same sum, of the squares of the terms, or of 1 for each that is not 0."""
        changed = (np.square(np.abs(x)) if change == "squares" else x != 0 for x in arrays)
        pairs = zip(changed, arrays, strict=True)
        own = [np.asarray(new, x.dtype) if is_inexact(x) else x for new, x in pairs]
        return finite(np.abs(next(leaves(evaluate_op(op, own)))))

    with contextlib.suppress(HloError):
        if isinstance(op, _PRODUCTS):
            return np.asarray(_contracted(op)), np.sqrt(on("squares"))
        is_sum = isinstance(op, ops.Reduction | ops.Scatter) and not op.shape.is_tuple
        if is_sum and isinstance(op.called[0].root, ops.Add):
            return on("ones"), np.sqrt(on("squares"))
    if isinstance(op, ops.Reduce):
        return np.asarray(arrays[0].size / value.size), np.zeros(())
    if isinstance(op, ops.ReduceWindow):
        return np.asarray(math.prod(dim.size for dim in op.window)), np.zeros(())
    # What is unknown here, such as the terms on other devices, is taken to be of the usual size.
    return np.asarray(8), np.asarray(root_mean_square(value))


def _contracted(op: ops.Contraction | ops.Convolution) -> int:
    if isinstance(op, ops.Contraction):
        return math.prod(op.operands[0].shape.dims[axis] for axis in op.lhs_contracting_dims)
    kernel = op.operands[1].shape
    return kernel.size // max(kernel.dims[op.dim_labels.kernel_output_feature], 1)
