"""The full level catches faults planted in unisoftmax's other functions and options."""

import dataclasses
import warnings

import numpy as np
import pytest

import unisoftmax as us
from conformance import run, subjects

FAULTS = []


def planted(function, check):
    """The faulty function gets the right one first."""

    def register(faulty):
        FAULTS.append(pytest.param(function, faulty, check, id=faulty.__name__))
        return faulty

    return register


@planted("log_softmax_backward", "log_softmax_backward.bound")
def transposed_jacobian(right, grad, y, axis):
    return grad - (np.exp(y) * grad).sum(axis, keepdims=True)


@planted("softmax_jacobian", "softmax_jacobian.bound")
def jacobian_with_its_batch_transposed(right, y):
    return right(y.T.reshape(y.shape))


@planted("softmax_jacobian", "softmax_jacobian.bound")
def diagonal_cancels(right, y):
    return y[..., None] * (np.eye(y.shape[-1], dtype=y.dtype) - y[..., None, :])


@planted("softmax_backward", "softmax_backward.bound")
def saturated_entry_is_lost(right, grad, y, axis):
    return (y * (grad - (grad * y).sum(axis, float, keepdims=True))).astype(y.dtype)


@planted("softmax_backward", "special.ignored_grad")
def infinite_grad_at_a_dead_entry_spreads(right, grad, y, axis):
    return right(grad, y, axis) + 0 * grad


@planted("softmax_backward", "temperature.number")
def backward_forgets_the_temperature(right, grad, y, axis, temperature):
    return right(grad, y, axis)


@planted("log_softmax", "pitfalls.large_tie")
def subtracts_logsumexp(right, x, axis):
    return x - us.logsumexp(x, axis, keepdims=True)


@planted("log_softmax", "log_softmax.bound")
def log_of_softmax(right, x, axis):
    return np.log(us.softmax(x, axis))


@planted("logsumexp", "logsumexp.special")
def infinity_hides_nan(right, x, axis):
    return np.where((x == np.inf).any(axis), np.inf, right(x, axis))


@planted("cross_entropy", "cross_entropy.bad_labels")
def negative_labels_wrap(right, x, target, axis):
    return right(x, np.where(target == -1, x.shape[axis] - 1, target), axis)


@planted("cross_entropy", "cross_entropy.ignore_index")
def zero_is_no_ignore_index(right, x, target, axis, ignore_index):
    return right(x, target, axis, ignore_index=ignore_index or None)


@planted("cross_entropy_backward", "cross_entropy_backward.bound")
def probabilities_are_normalised(right, grad, x, target, axis):
    soft = target.shape == x.shape
    return right(grad, x, target / target.sum(axis, keepdims=True) if soft else target, axis)


@planted("softmax", "mask.values")
def mask_is_added(right, x, axis, mask):
    return right(x + np.where(mask, 0, -np.inf).astype(x.dtype), axis)


@planted("softmax", "temperature.number")
def scales_before_it_shifts(right, x, axis, temperature):
    return right(x / x.dtype.type(temperature), axis)


@planted("softmax", "dtype.result")
def narrows_before_the_work(right, x, axis, dtype):
    return right(x.astype(dtype), axis)


@planted("softmax", "types.integers")
def casts_integers_first(right, x, axis, **options):
    return right(x.astype(float), axis, **options)


@planted("softmax", "types.float16")
def truncates_to_float16(right, x, axis):
    bits = right(x, axis, dtype=np.float32).view(np.int32)
    return (bits & -(2**13)).view(np.float32).astype(x.dtype)


@planted("softmax", "axes.tuples")
def one_axis_after_another(right, x, axis):
    for each in axis:
        x = right(x, each)
    return x


@planted("softmax", "out.strided")
def writes_into_the_gaps(right, x, axis, out):
    np.lib.stride_tricks.as_strided(out, (2,), (out.itemsize,), writeable=out.strides[0] > 0)[1] = 0
    return right(x, axis, out=out)


@planted("softmax", "out.overlap")
def writes_each_row_as_it_goes(right, x, axis, out):
    for row, target in zip(x, out, strict=True):
        target[...] = right(row)
    return out


@planted("softmax", "errors.out")
def clears_out_before_it_refuses(right, x, out, **options):
    out[...] = 0
    return right(x, out=out, **options)


@planted("softmax", "errors.axis_range")
def axis_wraps_round(right, x, axis):
    return right(x, axis % 2 if isinstance(axis, int) else axis)


@planted("softmax", "arrays.memory_order")
def result_is_always_c_ordered(right, x, axis):
    return np.ascontiguousarray(right(x, axis))


@planted("softmax", "special.silent")
def warns_of_nan(right, x, **options):
    if np.isnan(x).any():
        warnings.warn("NaN", RuntimeWarning, stacklevel=2)
    return right(x, **options)


@planted("softmax", "pitfalls.batch_bits")
def small_batches_take_another_path(right, x, axis):
    return right(x, axis) if len(x) > 4 else np.nextafter(right(x, axis), 1)


@planted("cross_entropy", "cross_entropy.reduction")
def weighted_mean_divides_by_the_count(right, x, target, axis, reduction, **options):
    losses = right(x, target, axis, **options)
    kept = target != -100 if target.ndim < x.ndim else np.ones(losses.shape, bool)
    return losses.sum() / (losses.dtype.type(kept.sum()) if reduction == "mean" else 1)


@planted("cross_entropy", "cross_entropy.empty_mean")
def mean_over_nothing_is_nan(right, x, target, **options):
    return right(x, target, **options) * (np.float32(np.nan) if (target == -100).all() else 1)


@planted("cross_entropy", "cross_entropy.smoothing")
def smoothing_reaches_masked_entries(right, x, target, axis, label_smoothing):
    even = np.full_like(x, 1 / x.shape[axis])
    return (1 - label_smoothing) * right(x, target, axis) + label_smoothing * right(x, even, axis)


@planted("cross_entropy_backward", "cross_entropy.weight")
def weight_scales_the_gradient_entry_by_entry(right, grad, x, target, axis, weight):
    return right(grad, x, target, axis) * (weight if axis == -1 else weight[:, None])


@planted("cross_entropy_backward", "temperature.number")
def loss_gradient_is_not_divided_by_t(right, grad, x, target, axis, temperature):
    return right(grad, x, target, axis, temperature=temperature) * np.float32(temperature)


@planted("logsumexp", "logsumexp.weights")
def weights_go_through_their_logarithm(right, x, axis, weights):
    return right(x + np.log(weights), axis)


@planted("logsumexp", "logsumexp.sign")
def sign_of_nothing_is_one(right, x, **options):
    size, sign = right(x, **options)
    return size, np.where(sign == 0, np.float32(1), sign)


@planted("entropy", "entropy.saturated")
def entropy_from_a_rounded_total(right, x, axis):
    p = us.softmax(x, axis)
    return -(p * np.log(p)).sum(axis)


@planted("entropy", "entropy.special")
def zero_times_infinity(right, x, axis):
    return -(us.softmax(x, axis) * us.log_softmax(x, axis)).sum(axis)


@planted("kl_divergence", "kl_divergence.close")
def difference_of_two_logarithms(right, x, other, axis):
    return (us.softmax(x, axis) * (us.log_softmax(x, axis) - us.log_softmax(other, axis))).sum(axis)


@planted("kl_divergence", "kl_divergence.bound")
def arguments_in_pytorchs_order(right, x, other, axis):
    return right(other, x, axis)


@planted("kl_divergence", "kl_divergence.support")
def underflow_hides_a_missing_entry(right, x, other, axis):
    return right(np.where(us.softmax(x, axis) == 0, -np.inf, x), other, axis)


def test_full_catches_a_gradient_that_forgets_the_mean():
    def faulty(function, places):
        def both(*args, **options):
            summed = {**options, "reduction": "sum"} if "reduction" in options else options
            return function(*args, **options), us.value_and_grad(function, places)(*args, **summed)[
                1
            ]

        return both

    subject = dataclasses.replace(subjects.load("unisoftmax"), value_and_grad=faulty, explain=None)
    (record,) = run(subject, ["numpy"], checks=["value_and_grad.losses"])
    assert (record.failures, "gradient to x" in record.detail) == (1, True)


@pytest.mark.parametrize(("function", "faulty", "check"), FAULTS)
def test_full_catches_the_fault(function, faulty, check):
    subject = subjects.load("unisoftmax-portable")
    right = subject.functions[function]
    functions = {**subject.functions, function: lambda *a, **k: faulty(right, *a, **k)}
    subject = dataclasses.replace(subject, name="faulty", functions=functions, explain=None)
    (record,) = run(subject, ["numpy"], checks=[check])
    assert record.failed
    assert record.call.function == function
    assert "raised TypeError" not in record.detail
