"""The public array functions. Their types are in `_api.pyi`."""

from typing import Any

from ._call.axes import LAST, UNSET
from ._call.dispatch import call
from ._call.jacobian import jacobian
from ._call.signatures import calls
from ._functions.cross_entropy import CROSS_ENTROPY, CROSS_ENTROPY_BACKWARD
from ._functions.entropy import entropy as _entropy
from ._functions.jacobian import diagonal as _diagonal
from ._functions.kl_divergence import kl_divergence as _kl_divergence
from ._functions.log_softmax import log_softmax as _log_softmax
from ._functions.log_softmax import log_softmax_backward as _log_softmax_backward
from ._functions.logsumexp import LOGSUMEXP
from ._functions.logsumexp import logsumexp_backward as _logsumexp_backward
from ._functions.softmax import softmax as _softmax
from ._functions.softmax import softmax_backward as _softmax_backward


# fmt: off
@calls(_softmax)
def softmax(x: Any, /, axis: Any = LAST, *, dim: Any = UNSET, mask: Any = None,
            temperature: Any = 1.0, dtype: Any = None, out: Any = None) -> Any:
    """``exp(x / temperature)``, scaled so that each slice along `axis` sums to 1.

    Parameters
    ----------
    x : array
        Floats, integers or bools, of any supported library or container.
    axis, dim : int, str, tuple of them, or None
        Two names for the axes that one distribution spans. ``axis=None`` means all elements.
        An axis of an xarray or pandas object may be given by its name.
    mask : array of bool, optional
        Broadcast to `x`. True keeps an entry; False is the same as ``-inf`` there.
    temperature : float or array
        Finite and positive. An array broadcasts to `x`, with length 1 along the axis.
    dtype : float type, optional
        The result's type. The work is done in the wider of it and the input's.
    out : array, optional
        Where to write, for NumPy, PyTorch and CuPy. It may be an input or overlap one.

    Returns
    -------
    array
        With the library, device and memory order of `x`. A slice that is wholly masked or
        ``-inf`` gives zeros; one that holds NaN or ``+inf`` gives NaN.

    Examples
    --------
    >>> softmax([1, 2, 3]).round(4)
    array([0.09  , 0.2447, 0.6652])
    >>> softmax([[1.0, 5.0], [1.0, 7.0]], dim=0, mask=[True, False])
    array([[0.5, 0. ],
           [0.5, 0. ]])
    """
    return call(_softmax, (x, mask, temperature, out), axis, dim, dtype)


@calls(_log_softmax)
def log_softmax(x: Any, /, axis: Any = LAST, *, dim: Any = UNSET, mask: Any = None,
                temperature: Any = 1.0, dtype: Any = None, out: Any = None) -> Any:
    """The logarithm of `softmax`, accurate in the entry next to zero too.

    The parameters are those of `softmax`. Masked entries give ``-inf``.

    Examples
    --------
    >>> print(f"{log_softmax([0.0, -40.0])[0]:.4g}")
    -4.248e-18
    """
    return call(_log_softmax, (x, mask, temperature, out), axis, dim, dtype)


@calls(LOGSUMEXP)
def logsumexp(x: Any, /, axis: Any = LAST, *, dim: Any = UNSET, mask: Any = None,
              temperature: Any = 1.0, weights: Any = None, return_sign: bool = False,
              keepdims: bool = False, dtype: Any = None) -> Any:
    """``log(sum(weights * exp(x / temperature)))`` of each slice; ``-inf`` if nothing is in it.

    Parameters
    ----------
    weights : float or array, optional
        Broadcast to `x`, and of either sign. A zero removes its entry.
    return_sign : bool
        Give ``(log(abs(sum)), sign)``. Otherwise a negative sum gives NaN.
    keepdims : bool
        Keep the axes, at length 1.

    The other parameters are those of `softmax`.

    Examples
    --------
    >>> logsumexp([[1000.0, 1000.0], [0.0, 5.0]], mask=[[True, True], [True, False]]).round(4)
    array([1000.6931,    0.    ])
    >>> logsumexp([[0.0, 0.0]], weights=[1, -2], return_sign=True)
    (array([0.]), array([-1.]))
    """
    given = (x, mask, temperature, weights)
    return call(LOGSUMEXP.of(return_sign), given, axis, dim, dtype, bool(keepdims))


@calls(CROSS_ENTROPY)
def cross_entropy(x: Any, target: Any, /, axis: Any = LAST, *, dim: Any = UNSET,
                  mask: Any = None, temperature: Any = 1.0, weight: Any = None,
                  label_smoothing: Any = 0.0, ignore_index: int | None = None,
                  reduction: str = "none", dtype: Any = None) -> Any:
    """The loss of each slice of logits, or the sum or mean of those losses.

    Parameters
    ----------
    target : array
        Integer labels, in the shape of `x` without the axis, or probabilities, in the shape of
        `x`. A label out of range gives NaN, and one on a masked entry ``inf``. Probabilities are
        used as given, not normalised.
    weight : array, optional
        One number for each class.
    label_smoothing : float
        This share of the target is spread evenly over the entries that are not masked or ``-inf``.
    ignore_index : int, optional
        A label whose loss and gradient are 0, and which a mean leaves out.
    reduction : {"none", "sum", "mean"}
        As in PyTorch, a mean divides by the weights of the labels, or for probabilities by the
        number of slices. A mean over nothing is 0.

    The other parameters are those of `softmax`.

    Examples
    --------
    >>> x, labels = [[0.0, 0.0], [3.0, 1.0]], [1, -100]
    >>> cross_entropy(x, labels, ignore_index=-100).round(4)
    array([0.6931, 0.    ])
    >>> print(cross_entropy(x, labels, ignore_index=-100, reduction="mean").round(4))
    0.6931
    """
    given = (x, target, mask, temperature, weight, label_smoothing, ignore_index)
    return call(CROSS_ENTROPY.of(reduction), given, axis, dim, dtype)


@calls(_entropy)
def entropy(x: Any, /, axis: Any = LAST, *, dim: Any = UNSET, mask: Any = None,
            temperature: Any = 1.0, keepdims: bool = False, dtype: Any = None) -> Any:
    """The entropy of each slice's softmax, in nats; 0 if nothing is in the slice.

    The parameters are those of `logsumexp`.

    Examples
    --------
    >>> print(f"{entropy([0.0, 0.0]):.4f} {entropy([30.0, 0.0]):.5g}")
    0.6931 2.9009e-12
    """
    return call(_entropy, (x, mask, temperature), axis, dim, dtype, bool(keepdims))


@calls(_kl_divergence)
def kl_divergence(x: Any, other: Any, /, axis: Any = LAST, *, dim: Any = UNSET, mask: Any = None,
                  temperature: Any = 1.0, keepdims: bool = False, dtype: Any = None) -> Any:
    """``sum(p * log(p / q))`` of each slice, for ``p = softmax(x)`` and ``q = softmax(other)``.

    Both are logits of one shape, and `mask` and `temperature` apply to both. In distillation `x`
    is the teacher. The result is never negative, and ``inf`` where only `other` is ``-inf``. The
    other parameters are those of `logsumexp`.

    Examples
    --------
    >>> print(f"{kl_divergence([0.0, 0.0], [0.0, 1e-9]):.4g}")
    1.25e-19
    """
    given = (x, other, mask, temperature)
    return call(_kl_divergence, given, axis, dim, dtype, bool(keepdims))


@calls(_softmax_backward)
def softmax_backward(grad: Any, y: Any, /, axis: Any = LAST, *, dim: Any = UNSET,
                     temperature: Any = 1.0, dtype: Any = None, out: Any = None) -> Any:
    """The gradient to `x`, given ``y = softmax(x)`` and the gradient `grad` to `y`.

    Pass the `axis` and `temperature` of the forward call. Where ``y == 0`` the result is 0 and
    `grad` is ignored. The result has the type of `y`, unless `dtype` says otherwise.

    Examples
    --------
    >>> softmax_backward([1.0, 0.0], softmax([0.0, 0.0]))
    array([ 0.25, -0.25])
    """
    return call(_softmax_backward, (y, grad, temperature, out), axis, dim, dtype)


@calls(_log_softmax_backward)
def log_softmax_backward(grad: Any, y: Any, /, axis: Any = LAST, *, dim: Any = UNSET,
                         temperature: Any = 1.0, dtype: Any = None, out: Any = None) -> Any:
    """As `softmax_backward`, given ``y = log_softmax(x)``. Here ``y == -inf`` counts as masked.

    Examples
    --------
    >>> log_softmax_backward([1.0, 0.0], log_softmax([0.0, 0.0]))
    array([ 0.5, -0.5])
    """
    return call(_log_softmax_backward, (y, grad, temperature, out), axis, dim, dtype)


@calls(_logsumexp_backward)
def logsumexp_backward(grad: Any, x: Any, /, axis: Any = LAST, *, dim: Any = UNSET,
                       mask: Any = None, temperature: Any = 1.0, weights: Any = None,
                       keepdims: bool = False, dtype: Any = None) -> Any:
    """The gradient to `x` of `logsumexp`. `grad` has the shape of its result, or is one number.

    For a negative sum it is the gradient of ``log(abs(sum))``.

    Examples
    --------
    >>> logsumexp_backward(1.0, [3e20, 3e20])
    array([0.5, 0.5])
    """
    given = (x, grad, mask, temperature, weights)
    return call(_logsumexp_backward, given, axis, dim, dtype, bool(keepdims))


@calls(CROSS_ENTROPY_BACKWARD)
def cross_entropy_backward(grad: Any, x: Any, target: Any, /, axis: Any = LAST, *,
                           dim: Any = UNSET, mask: Any = None, temperature: Any = 1.0,
                           weight: Any = None, label_smoothing: Any = 0.0,
                           ignore_index: int | None = None, reduction: str = "none",
                           dtype: Any = None, out: Any = None) -> Any:
    """The gradient to `x` of `cross_entropy`. `grad` has the shape of its result, or is one number.

    Examples
    --------
    >>> cross_entropy_backward(1.0, [[0.0, 0.0], [0.0, 0.0]], [0, 1], reduction="mean")
    array([[-0.25,  0.25],
           [ 0.25, -0.25]])
    """
    given = (x, grad, target, mask, temperature, weight, label_smoothing, ignore_index, out)
    return call(CROSS_ENTROPY_BACKWARD.of(reduction), given, axis, dim, dtype)


@calls(_diagonal)
def softmax_jacobian(y: Any, /) -> Any:
    """The Jacobian of softmax along the last axis, given its result: (..., n) to (..., n, n).

    To multiply by it, `softmax_backward` is faster and needs no such matrix.

    Examples
    --------
    >>> softmax_jacobian([0.5, 0.5])
    array([[ 0.25, -0.25],
           [-0.25,  0.25]])
    """
    return jacobian(y)
# fmt: on
