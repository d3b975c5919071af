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
