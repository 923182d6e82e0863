"""Elementary functions of f32, and a few of f64, written out so that they run on whole vectors.

Polynomials have their lowest power first, and are minimax fits for f32. docs/backends.md states
each function's error.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from hloopt.codegen.value import DOUBLE, FLOAT, I32, Value, align, gather_lanes
from hloopt.codegen.writer import Variable

# (log(1 + f) - f) / f^2 for 1 + f from sqrt(1/2) to sqrt(2).
_LOG = (
    *(-0.49999988, 0.33333325, -0.2500161, 0.20002013, -0.1660843),
    *(0.14180596, -0.132475, 0.12914729, -0.0762317),
)
# (sin(r) / r - 1) / r^2 and (cos(r) - 1) / r^2, in r^2, for |r| <= pi / 4.
_SIN = -0.16666655, 0.00833219, -0.00019518408
_COS = -0.5, 0.041666646, -0.001388731, 2.443233e-05
# erf(x) / x - 1 in x^2 for |x| <= 1, log2(erfc(1 + t)) for t from 0 to 3, and as much of
# (2^r - 1) / r for |r| <= 1 / 2 as erfc needs.
_ERF = 0.12837917, -0.3761263, 0.11283618, -0.026855126, 0.005190734, -0.00080307614, 7.920368e-05
_LOG2_ERFC = (
    *(-2.6684167, -3.8072243, -1.2163626, -0.059872847),
    *(0.014269553, -0.0026346047, 0.00026772858),
)
_EXP2 = 0.693147, 0.24022242, 0.055507336, 0.009671517, 0.0013264739
# (tanh(r) / r - 1) / r^2 in r^2, for |r| <= ln(2) / 4.
_TANH = -0.33333322, 0.13331176, -0.052724782

# Each high part has so few bits that its product with the multiples in use is exact.
_LN2_HIGH = 0.693359375
_LN2_LOW = -2.1219444005469057e-4
_HALF_PI_HIGH = math.floor(math.pi * 2**31) / 2**32
_HALF_PI_LOW = (math.pi / 2 - _HALF_PI_HIGH) + math.cos(math.pi / 2)
_LOG2_E = 1 / math.log(2)
_LARGEST_REDUCED_ANGLE = 2.0**20


class _Precision(NamedTuple):
    """The polynomials and limits of one float type. `exp` and `expm1` give (e^r - 1 - r) / r^2 for
    |r| <= ln(2) / 2, each as well as it needs.

    e^x is infinite at `overflow`; e^-x is lost beside 1 at `negligible`.
    """

    mantissa_bits: int
    bias: int
    overflow: float
    negligible: float
    exp: Sequence[float]
    expm1: Sequence[float]


_EXP = 0.49999994, 0.16666521, 0.041668277, 0.008368687, 0.0013819825
_EXPM1 = 0.5, 0.16666666, 0.041666493, 0.008333543, 0.0013932342, 0.00019764247
_TAYLOR = [1 / math.factorial(n) for n in range(2, 14)]
_PRECISIONS = {
    FLOAT: _Precision(23, 127, 89.0, 20.0, _EXP, _EXPM1),
    DOUBLE: _Precision(52, 1023, 710.0, 40.0, _TAYLOR, _TAYLOR),
}


def by_lane(symbol: str, *arguments: Value) -> Value:
    """A call of a scalar function for each lane."""
    vectors = align(*arguments)
    function, type = vectors[0].function, vectors[0].type
    return gather_lanes(
        [
            function.call(symbol, type, 1, *(vector.lane(lane) for vector in vectors))
            for lane in range(vectors[0].lanes)
        ]
    )


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Horner's rule in x^2, on pairs of the higher terms. A kernel mostly waits for the result of
    the last instruction, so the shorter chain is faster. The lowest term is added last, as in
    Horner's own rule, which keeps the error as small."""
    lowest, *higher = coefficients
    pairs = [
        x.fma(higher[n + 1], higher[n]) if n + 1 < len(higher) else x.like(higher[n])
        for n in range(0, len(higher), 2)
    ]
    total = pairs.pop()
    while pairs:
        total = total.fma(x * x, pairs.pop())
    return total.fma(x, lowest)


def _nearest_multiple(x: Value, unit: float, offset: int = 0) -> tuple[Value, Value]:
    """The integer nearest to x / unit as a float, and with `offset` in an integer's low bits."""
    rounder = 1.5 * 2 ** _PRECISIONS[x.type].mantissa_bits + offset  # a sum with it is whole
    shifted = x + rounder if unit == 1 else x.fma(1 / unit, rounder)
    return shifted - rounder, shifted.as_bits()


def _exp_parts(x: Value, coefficients: Sequence[float], offset: int) -> tuple[Value, Value]:
    """(q, n + offset) such that e^x = (1 + q) * 2^n. Only the integer's low bits count."""
    multiple, n = _nearest_multiple(x, math.log(2), offset)
    r = multiple.fma(-_LN2_LOW, multiple.fma(-_LN2_HIGH, x))
    return (r * r).fma(_polynomial(r, coefficients), r), n


def _power_of_two(biased: Value) -> Value:
    """The float whose exponent field is the low bits of `biased`."""
    type = FLOAT if biased.type == I32 else DOUBLE
    return (biased << _PRECISIONS[type].mantissa_bits).bitcast(type)


def _scaled(q: Value, twice_biased: Value) -> Value:
    """(1 + q) * 2^n. Two factors reach the subnormals and infinity, which one cannot.

    At the lowest n both are zero. So a masked score costs no underflow, which is slow.
    """
    half = twice_biased >> 1
    scale = _power_of_two(half)
    return q.fma(scale, scale) * _power_of_two(twice_biased - half)


def exp(x: Value) -> Value:
    precision = _PRECISIONS[x.type]
    clamped = x.at_least(-2 * precision.bias * math.log(2)).at_most(precision.overflow)
    return _scaled(*_exp_parts(clamped, precision.exp, 2 * precision.bias))


def exp2(x: Value) -> Value:
    precision = _PRECISIONS[x.type]
    clamped = x.at_least(-2.0 * precision.bias).at_most(precision.bias + 1.0)
    whole, n = _nearest_multiple(clamped, 1.0, 2 * precision.bias)
    r = (clamped - whole) * math.log(2)
    return _scaled((r * r).fma(_polynomial(r, precision.expm1), r), n)


def expm1(x: Value) -> Value:
    precision = _PRECISIONS[x.type]
    clamped = x.at_least(-precision.negligible).at_most(precision.overflow)
    q, n = _exp_parts(clamped, precision.expm1, precision.bias - 1)
    half_scale, is_tiny = _power_of_two(n), abs(x) < 2.0 ** -(precision.mantissa_bits + 2)
    return is_tiny.select(x, q.fma(half_scale, half_scale - 0.5) * 2.0)


def tanh(x: Value) -> Value:
    precision = _PRECISIONS[x.type]
    size = abs(x).at_most(precision.negligible / 2)
    if x.type == FLOAT:  # the addition theorem, on r and a multiple of ln(2) / 2
        multiple, n = _nearest_multiple(size, math.log(2) / 2, precision.bias)
        r, scale = multiple.fma(-math.log(2) / 2, size), _power_of_two(n)
        small = (r * r * r).fma(_polynomial(r * r, _TANH), r)
        numerator = small.fma(scale + 1.0, scale - 1.0)
        return _with_sign(numerator / (numerator + small.fma(-2.0, 2.0)), x)
    q, n = _exp_parts(size * 2.0, precision.expm1, precision.bias)
    scale = _power_of_two(n)
    grown = q.fma(scale, scale - 1.0)
    return _with_sign(grown / (grown + 2.0), x)


def _with_sign(size: Value, x: Value) -> Value:
    """`copysign`, for a size whose own sign is clear."""
    return (size.as_bits() | x.as_bits() & 1 << x.bits - 1).bitcast(x.type)


def _log_parts(x: Value) -> tuple[Value, Value]:
    """(m, n) such that a positive, normal x = m * 2^n, with m from sqrt(1/2) to sqrt(2)."""
    width, bits = _PRECISIONS[x.type].mantissa_bits, x.as_bits()
    n = (bits - x.like(math.sqrt(0.5)).as_bits()).apply("ashr", width)
    return (bits - (n << width)).bitcast(x.type), n.resize(I32).cast("sitofp", x.type)


def _finite_log(x: Value, exponent: Value | float = 0.0, correction: Value | float = 0.0) -> Value:
    m, n = _log_parts(x)
    f, n = m - 1.0, n + exponent
    small = (f * f).fma(_polynomial(f, _LOG), n.fma(_LN2_LOW, correction))
    return n.fma(_LN2_HIGH, small + f)


def _with_log_limits(x: Value, result: Value) -> Value:
    beyond = x.eq(0.0).select(-math.inf, (x < 0.0).select(math.nan, x))
    return ((x > 0.0) & (x < math.inf)).select(result, beyond)


def _normalized(x: Value) -> tuple[Value, Value]:
    """(y, n) such that x = y * 2^n, and y is not subnormal."""
    is_subnormal = x < 2.0**-126
    return is_subnormal.select(x * 2.0**23, x), is_subnormal.select(x.like(-23.0), 0.0)


def log(x: Value) -> Value:
    return _with_log_limits(x, _finite_log(*_normalized(x)))


def log2(x: Value) -> Value:
    normal, exponent = _normalized(x)
    m, n = _log_parts(normal)
    f = m - 1.0
    small = (f * f).fma(_polynomial(f, _LOG) * _LOG2_E, f * (_LOG2_E - 1.0))
    return _with_log_limits(x, (small + f) + (n + exponent))


def log1p(x: Value) -> Value:
    u = x + 1.0
    lost = (x - (u - 1.0)) / u
    return u.eq(1.0).select(x, _with_log_limits(u, _finite_log(u, correction=lost)))


def erf(x: Value) -> Value:
    square = x * x
    near = x.fma(square.fma(_polynomial(square, _ERF[1:]), _ERF[0]), x)
    # The exponent is between -26 and 2, so it needs none of `exp2`'s care for the limits.
    exponent = _polynomial(abs(x).at_most(4.0) - 1.0, _LOG2_ERFC)
    whole, n = _nearest_multiple(exponent, 1.0, _PRECISIONS[FLOAT].bias)
    far = _polynomial(exponent - whole, (1.0, *_EXP2)).fma(-_power_of_two(n), 1.0)
    return (abs(x) < 1.0).select(near, _with_sign(far, x))


def _quarter_turns(x: Value) -> tuple[Value, Value, Value]:
    """(sin(r), cos(r), n) such that |x| = r + n * pi / 2."""
    wide = abs(x).resize(DOUBLE)
    multiple, n = _nearest_multiple(wide, math.pi / 2)
    r = multiple.fma(-_HALF_PI_LOW, multiple.fma(-_HALF_PI_HIGH, wide)).resize(FLOAT)
    square = r * r
    sine = (r * square).fma(_polynomial(square, _SIN), r)
    return sine, square.fma(_polynomial(square, _COS), 1.0), n.resize(I32)


def _flip_sign(x: Value, bits: Value) -> Value:
    return (x.as_bits() ^ bits & -(1 << 31)).bitcast(FLOAT)


def _unless_huge(x: Value, result: Value, symbol: str) -> Value:
    """The C library has the hundreds of digits of pi that huge angles need."""
    function, is_huge = x.function, abs(x) > _LARGEST_REDUCED_ANGLE
    with function.at(function.home([result.scope])):
        chosen = Variable(result, result.lanes)
        with function.when(is_huge.any()):
            chosen.set(is_huge.select(by_lane(symbol, x), result))
        return chosen.get()


def sin(x: Value) -> Value:
    sine, cosine, n = _quarter_turns(x)
    result = _flip_sign((n & 1).eq(0).select(sine, cosine), n << 30 ^ x.as_bits())
    return _unless_huge(x, result, "sinf")


def cos(x: Value) -> Value:
    sine, cosine, n = _quarter_turns(x)
    return _unless_huge(x, _flip_sign((n & 1).eq(0).select(cosine, sine), n + 1 << 30), "cosf")


def tan(x: Value) -> Value:
    sine, cosine, n = _quarter_turns(x)
    is_even = (n & 1).eq(0)
    ratio = is_even.select(sine, -cosine) / is_even.select(cosine, sine)
    return _unless_huge(x, _flip_sign(ratio, x.as_bits()), "tanf")


def _positive_power(x: Value, y: Value) -> Value:
    """In f64, since the error of the logarithm is multiplied by y. Both series are Taylor's."""
    m, n = _log_parts(x.resize(DOUBLE))
    s = (m - 1.0) / (m + 1.0)
    logarithm = s.fma(_polynomial(s * s, [2 / k for k in range(1, 14, 2)]), n * math.log(2))
    is_finite = (x > 0.0) & (x < math.inf)
    logarithm = is_finite.select(logarithm, x.eq(0.0).select(-math.inf, x).resize(DOUBLE))
    exponent = (logarithm * y.resize(DOUBLE)).at_least(-110.0).at_most(110.0)
    multiple, k = _nearest_multiple(exponent, math.log(2), _PRECISIONS[DOUBLE].bias)
    r = multiple.fma(-math.log(2), exponent)
    series = _polynomial(r, [1 / math.factorial(degree) for degree in range(9)])
    return (series * _power_of_two(k)).resize(FLOAT)


def power(x: Value, y: Value) -> Value:
    size = abs(x).eq(1.0).select(1.0, _positive_power(abs(x), y))
    is_integer = y.intrinsic("trunc").eq(y)
    is_odd = is_integer & (y * 0.5).intrinsic("trunc").ne(y * 0.5)
    result = is_odd.select(size.intrinsic("copysign", x), size)
    is_complex = (x < 0.0) & (x > -math.inf) & ~is_integer
    return y.eq(0.0).select(1.0, is_complex.select(math.nan, result))


_OF_ANY_FLOAT: dict[str, Callable[..., Value]] = {
    each.__name__: each for each in (exp, exp2, expm1, tanh)
}
_OF_F32: dict[str, Callable[..., Value]] = {
    "pow": power,
    **_OF_ANY_FLOAT,
    **{each.__name__: each for each in (log, log2, log1p, erf, sin, cos, tan)},
}


def library_function(name: str, *arguments: Value) -> Value:
    """The function of that name in the C library: written out where possible, or else called."""
    is_f32 = arguments[0].type == FLOAT
    if inline := (_OF_F32 if is_f32 else _OF_ANY_FLOAT).get(name):
        return inline(*arguments)
    return by_lane(f"{name}f" if is_f32 else name, *arguments)
