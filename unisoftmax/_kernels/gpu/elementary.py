"""Device functions that generated kernels call."""

import triton
import triton.language as tl


@triton.jit
def larger(a, b):
    return tl.maximum(a, b, propagate_nan=tl.PropagateNan.ALL)  # tl.max would drop a NaN.


@triton.jit
def divide(a, b):
    if a.dtype == tl.float32:  # noqa: SIM108
        quotient = tl.math.div_rn(a, b)  # The operator is up to two roundings off.
    else:
        quotient = a / b
    return quotient


@triton.jit
def exp(x):
    if x.dtype == tl.float32:
        # The hardware gives 2^t. Rounding t costs an error that grows with x, so it is put back.
        x = larger(x, -200.0)
        t = x * 1.4426950408889634
        power = tl.exp2(t)
        result = tl.fma(power, tl.fma(t, -0.6931471805599453, x), power)
    else:
        result = tl.exp(x)
    return result


@triton.jit
def expm1(x):
    # The rounding error of `power` is in both the numerator and the logarithm, and cancels.
    power = tl.exp(x)
    near_zero = tl.where(power == 1, x, divide((power - 1) * x, tl.log(power)))
    return tl.where(tl.abs(x) < 1, near_zero, power - 1)


@triton.jit
def log1p(x):
    whole = x + 1
    lost = divide(x - (whole - 1), whole)  # What rounding 1 + x dropped.
    return tl.log(whole) + tl.where(tl.abs(lost) < 1, lost, 0)
