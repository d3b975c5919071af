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
def sqrt(x):
    if x.dtype == tl.float32:  # noqa: SIM108
        root = tl.sqrt_rn(x)
    else:
        root = tl.sqrt(x)
    return root


@triton.jit
def exp_of_gap(x):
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
def exp(x):
    if x.dtype == tl.float32:
        # As above, with log(2) in two parts, and a 2 kept apart so that the power stays finite.
        x = tl.where(x > 89.0, 89.0, larger(x, -200.0))
        t = x * 1.4426950408889634
        lost = tl.fma(t, 1.904654323148236e-09, tl.fma(t, -0.6931471805599453, x))
        power = tl.exp2(tl.where(x > 1, t - 1, t))
        result = tl.fma(power, lost, power) * tl.where(x > 1, 2.0, 1.0)
    else:
        result = tl.exp(x)
    return result
