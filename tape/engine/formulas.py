"""The elementwise operations. They treat NaN and infinity as torch does, and unlike the C library's they vectorise."""

import itertools
import math
from collections.abc import Callable, Sequence

from rlathlon.tape.engine import bfloat16
from rlathlon.tape.engine.lanes import FLOAT, INT32, Lanes, where

# tanh(x) = x P(x^2) / Q(x^2) on [-9, 9], a minimax fit with relative error 2e-8 before rounding.
_TANH_P = (1.0, 0.133839804059, 3.49899623854e-3, 2.06612653115e-5, 1.34198258697e-8)
_TANH_Q = (1.0, 0.467173018878, 2.58902069854e-2, 3.29103864098e-4, 7.80473096104e-7)
# Abramowitz and Stegun (1964), formula 7.1.26.
_ERF_SCALE, _ERF_TAIL = 0.3275911, (0.0, 0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429)
_ERF_SERIES = [2 / math.sqrt(math.pi) * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(7)]
_EXP_SERIES = [1 / math.factorial(n) for n in range(9)]
_SHORT_LOG_2 = 355 / 512  # so few bits that its product with any exponent is exact
_SMALLEST_EXPONENT = -87.3  # below it the result would be denormal, on which some CPUs are 100 times slower
_BITS_OF_ROOT_HALF, _FRACTION_BITS, _EXPONENT_BIAS = 0x3F3504F3, 23, 127


def _polynomial(x: Lanes, coefficients: Sequence[float]) -> Lanes:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total.through("fmuladd", x, coefficient)
    return total


def _clipped(x: Lanes, low: float, high: float) -> Lanes:
    x = where(x > high, high, x)
    return where(x < low, low, x)


def _power_of_two(exponent: Lanes) -> Lanes:
    return ((exponent + _EXPONENT_BIAS) << _FRACTION_BITS).cast("bitcast", FLOAT)


def _exp(x: Lanes) -> Lanes:
    """2^n exp(r), with r at most log(2) / 2. 2^128 is no float, so it is applied in two halves."""
    inside = _clipped(x, _SMALLEST_EXPONENT, 89.0)
    n = (inside * math.log2(math.e)).through("rint")
    rest = inside - n * _SHORT_LOG_2 - n * (math.log(2) - _SHORT_LOG_2)
    whole = where(n.is_nan(), 0.0, n).cast("fptosi", INT32)
    result = _polynomial(rest, _EXP_SERIES[:8]) * _power_of_two(whole >> 1) * _power_of_two(whole - (whole >> 1))
    return where(x < _SMALLEST_EXPONENT, 0.0, result)


def _expm1(x: Lanes) -> Lanes:
    return where(x.through("fabs") < 0.4, x * _polynomial(x, _EXP_SERIES[1:]), _exp(x) - 1.0)


def _log(x: Lanes) -> Lanes:
    """n log(2) + 2 artanh((m - 1) / (m + 1)), where x = 2^n m, and m lies within a factor of sqrt(2) of 1."""
    is_denormal = x < 2.0**-126
    bits = where(is_denormal, x * 2.0**_FRACTION_BITS, x).cast("bitcast", INT32) - _BITS_OF_ROOT_HALF
    n = (bits >> _FRACTION_BITS).cast("sitofp", FLOAT) - where(is_denormal, x.like(float(_FRACTION_BITS)), 0.0)
    m = ((bits & (2**_FRACTION_BITS - 1)) + _BITS_OF_ROOT_HALF).cast("bitcast", FLOAT)
    ratio = (m - 1.0) / (m + 1.0)
    result = n.through("fmuladd", math.log(2), ratio * _polynomial(ratio * ratio, [2 / k for k in (1, 3, 5, 7, 9)]))
    return where(x > 0.0, where(x < math.inf, result, x), where(x.equals(0.0), x.like(-math.inf), math.nan))


def _log1p(x: Lanes) -> Lanes:
    """The factor undoes the rounding of 1 + x."""
    near = x + 1.0
    return where(near.equals(1.0) | x.equals(math.inf), x, _log(near) * (x / (near - 1.0)))


def _tanh(x: Lanes) -> Lanes:
    x = _clipped(x, -9.0, 9.0)
    square = x * x
    return _clipped(x * _polynomial(square, _TANH_P) / _polynomial(square, _TANH_Q), -1.0, 1.0)  # rounding can pass 1


def _sech_squared(x: Lanes) -> Lanes:
    """1 - tanh(x)^2 with no cancellation."""
    decay = _exp(-2.0 * x.through("fabs"))
    return 4.0 * decay / ((1.0 + decay) * (1.0 + decay))


def _erf(x: Lanes) -> Lanes:
    size = x.through("fabs")
    far = 1.0 - _polynomial(1.0 / (1.0 + _ERF_SCALE * size), _ERF_TAIL) * _exp(0.0 - x * x)
    return where(size < 0.5, x * _polynomial(x * x, _ERF_SERIES), far.through("copysign", x))


def _as_number(truth: Lanes) -> Lanes:
    return truth.cast("uitofp", FLOAT)


FOR_DOUBLES: dict[str, Callable[..., Lanes]] = {
    "copy": lambda x: x,
    "add": lambda x, y: x + y,
    "sub": lambda x, y: x - y,
    "mul": lambda x, y: x * y,
    "div": lambda x, y: x / y,
    "max": lambda x, y: where((x > y) | x.is_nan(), x, y),
    "min": lambda x, y: where((x < y) | x.is_nan(), x, y),
    "sqrt": lambda x: x.through("sqrt"),
}
FORMULAS: dict[str, Callable[..., Lanes]] = FOR_DOUBLES | {
    "lt": lambda x, y: _as_number(x < y),
    "le": lambda x, y: _as_number(x <= y),
    "eq": lambda x, y: _as_number(x.equals(y)),
    "ne": lambda x, y: _as_number(x.differs_from(y)),
    "where": lambda condition, x, y: where(condition.differs_from(0.0), x, y),
    "blend": lambda x, y, share: (1.0 - share) * x + share * y,
    "abs": lambda x: x.through("fabs"),
    "floor": lambda x: x.through("floor"),
    "trunc": lambda x: x.through("trunc"),
    "round": lambda x: x.through("rint"),
    "exp": _exp,
    "expm1": _expm1,
    "log": _log,
    "log1p": _log1p,
    "erf": _erf,
    "tanh": _tanh,
    "sech_squared": _sech_squared,
    # The usual activations and their derivatives take one pass each.
    "tanh_backward": lambda slope, y: slope * (0.0 - y).through("fmuladd", y, 1.0),
    "relu": lambda x: where(x < 0.0, 0.0, x),
    "threshold_backward": lambda slope, x, threshold: where(x <= threshold, 0.0, slope),
    "elu": lambda x: where(x > 0.0, x, _expm1(x)),
    "elu_backward": lambda slope, x: where(x <= 0.0, slope * _exp(x), slope),
    "to_bfloat16": bfloat16.rounded,
    "pair": bfloat16.pair,
}


def _chain(first: str, second: str) -> Callable[..., Lanes]:
    if FORMULAS[second].__code__.co_argcount == 1:
        return lambda x, y: FORMULAS[second](FORMULAS[first](x, y))
    return lambda x, y, z: FORMULAS[second](FORMULAS[first](x, y), z)


# Two formulas in one pass, with the first's result as the second's first operand. These are what losses chain most.
CHAINS = {
    pair: _chain(*pair)
    for pair in (*itertools.product(("add", "sub", "mul", "div"), repeat=2), ("max", "min"), ("add", "sqrt"))
}


def _pinball_slope(target: Lanes, x: Lanes, level: Lanes, index: Lanes) -> Lanes:
    """Of `_pinball_huber`, by the target."""
    return where(target < x, 1.0 - level, level) * _clipped(target - x, -1.0, 1.0)


def _pinball_huber(target: Lanes, x: Lanes, level: Lanes, index: Lanes) -> Lanes:
    near = _clipped(error := target - x, -1.0, 1.0)
    return where(target < x, 1.0 - level, level) * near * near.through("fmuladd", -0.5, error)


def _precedes(other: Lanes, x: Lanes, own_index: Lanes, index: Lanes) -> Lanes:
    """In a stable sort, where NaN comes last."""
    is_no_greater = (other <= x) | x.is_nan()
    is_less = (other < x) | (x.is_nan() & other.equals(other))
    return _as_number(is_less | (is_no_greater & (index < own_index)))


# Each gets an element of A, then B and C, and then that element's index.
OF_PAIRS = {"pinball_huber": _pinball_huber, "pinball_slope": _pinball_slope, "precedes": _precedes}
