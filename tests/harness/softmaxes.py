"""A simple softmax in wider precision, and copies of it with one fault planted in each."""

import numpy as np

FAULTS = {}
"""Each faulty softmax, and the check of the core level that must catch it."""


def caught_by(check):
    def register(softmax):
        FAULTS[softmax] = check
        return softmax

    return register


def _peak(x, axis):
    return x.max(axis, keepdims=True)


def _total(e, axis):
    return e.sum(axis, keepdims=True)


def simple(x, axis, peak=_peak, exp=np.exp, total=_total):
    wide = x.astype(np.float64 if x.dtype == np.float32 else np.longdouble)
    e = exp(wide - peak(wide, axis))
    return (e / total(e, axis)).astype(x.dtype)


def _first(reduce, count):
    """A reduction that sees only the first `count(length)` entries."""
    return lambda a, axis: reduce(a.take(range(count(a.shape[axis])), axis), axis)


@caught_by("accuracy.magnitudes")
def no_shift(x, axis):
    return simple(x, axis, peak=lambda x, axis: 0)


@caught_by("accuracy.magnitudes")
def global_maximum(x, axis):
    return simple(x, axis, peak=lambda x, axis: x.max())


@caught_by("accuracy.magnitudes")
def maximum_starts_at_zero(x, axis):
    return simple(x, axis, peak=lambda x, axis: np.maximum(_peak(x, axis), 0))


@caught_by("accuracy.magnitudes")
def maximum_starts_at_minus_1e30(x, axis):
    return simple(x, axis, peak=lambda x, axis: np.maximum(_peak(x, axis), -1e30))


@caught_by("accuracy.magnitudes")
def shifts_only_when_exp_would_overflow(x, axis):
    if np.abs(x).max() > 88.7:
        return simple(x, axis)
    return simple(x, axis, peak=lambda x, axis: 0, total=lambda e, a: _total(e, a).astype(x.dtype))


@caught_by("accuracy.magnitudes")
def clips_its_input(x, axis):
    return simple(x.clip(-1e30, 1e30), axis)


@caught_by("accuracy.peak_positions")
def maximum_skips_one_position(x, axis):
    def peak(x, axis):
        return _peak(np.delete(x, 128, axis) if x.shape[axis] > 128 else x, axis)

    return simple(x, axis, peak=peak, exp=lambda d: np.exp(d).astype(x.dtype).astype(d.dtype))


@caught_by("axes.negative")
def negative_axis_off_by_one(x, axis):
    return simple(x, axis if axis >= -1 else axis + 1)


@caught_by("axes.negative")
def negative_axis_by_magnitude(x, axis):
    return simple(x, -axis if -x.ndim < axis < -1 else axis)


@caught_by("axes.positive")
def wrong_axis_on_square_shapes(x, axis):
    return simple(x, -1 if len(set(x.shape)) == 1 else axis)


@caught_by("axes.positive")
def moves_the_axis_and_swaps_it_back(x, axis):
    y = simple(np.moveaxis(x, axis, -1), -1).swapaxes(axis, -1)
    return y if y.shape == x.shape else simple(x, axis)


@caught_by("axes.positive")
def flattens_trailing_axes_at_rank_five(x, axis):
    return simple(x, tuple(range(axis % 5, 5)) if x.ndim == 5 else axis)


@caught_by("axes.length_one")
def passes_length_one_through(x, axis):
    return x.copy() if x.shape[axis] == 1 else simple(x, axis)


@caught_by("accuracy.short_rows")
def epsilon_in_the_denominator(x, axis):
    return simple(x, axis, total=lambda e, axis: _total(e, axis) + 1e-12)


@caught_by("accuracy.short_rows")
def float64_by_way_of_float32(x, axis):
    return simple(x, axis).astype(np.float32).astype(x.dtype)


@caught_by("accuracy.short_rows")
def dropped_tail(x, axis):
    return simple(x, axis, total=_first(_total, lambda n: n - n % 8 if n > 8 else n))


@caught_by("accuracy.short_rows")
def padded_with_zeros(x, axis):
    moved = np.moveaxis(x, axis, -1)
    padded = np.pad(moved, [(0, 0)] * (x.ndim - 1) + [(0, -x.shape[axis] % 16)])
    return np.moveaxis(simple(padded, -1)[..., : x.shape[axis]], -1, axis)


@caught_by("accuracy.boundaries")
def drops_a_last_tile_of_one(x, axis):
    return simple(x, axis, total=_first(_total, lambda n: n - (n > 1 and n % 4096 == 1)))


@caught_by("accuracy.long_rows")
def sixteen_bit_index(x, axis):
    return simple(x, axis, total=_first(_total, lambda n: min(n, 65_536)))


@caught_by("accuracy.long_rows")
def drops_one_of_a_very_long_row(x, axis):
    return simple(x, axis, total=_first(_total, lambda n: n - (n > 100_000)))


@caught_by("invariance.sum")
def narrow_accumulator(x, axis):
    return simple(x, axis, total=lambda e, axis: e.cumsum(axis, x.dtype).take([-1], axis))


@caught_by("accuracy.columns")
def narrow_accumulator_down_columns(x, axis):
    return simple(x, axis, total=lambda e, axis: _total(e.astype(x.dtype), axis))


@caught_by("accuracy.columns")
def skips_the_last_column_of_a_block(x, axis):
    y = simple(x, axis)
    if axis % x.ndim < x.ndim - 1 and x.shape[-1] % 64 == 1 and x.shape[-1] > 1:
        y[..., -1] = y[..., -2]
    return y


@caught_by("accuracy.batches")
def skips_the_last_rows_of_a_large_batch(x, axis):
    y = simple(x, axis)
    if len(y) > 4096 and y.ndim == 2 and axis in (1, -1):
        y[len(y) - len(y) % 4 :] = y[0]
    return y


@caught_by("accuracy.exponential")
def flushes_small_probabilities(x, axis):
    return simple(x, axis, exp=lambda d: np.where(d < -80, 0, np.exp(d)))


@caught_by("accuracy.exponential")
def floors_small_probabilities(x, axis):
    return simple(x, axis, exp=lambda d: np.exp(np.where(d > -np.inf, d.clip(min=-690), d)))


@caught_by("accuracy.exponential")
def exp_is_off_in_one_stretch(x, axis):
    return simple(x, axis, exp=lambda d: np.exp(d) * np.where(abs(d + 41) < 0.1, 1.0001, 1))


@caught_by("accuracy.short_rows")
def a_few_ulps_high(x, axis):
    return simple(x, axis) * (1 + 12 * np.finfo(x.dtype).eps)


@caught_by("invariance.permutation")
def counts_tied_maxima_once(x, axis):
    def total(e, axis):
        return _total(np.where(e == 1, 0, e), axis) + (np.take(e, [0], axis) < 1)

    return simple(x, axis, total=total)


@caught_by("invariance.shift")
def subtracts_a_rounded_logsumexp(x, axis):
    log_total = np.logaddexp.reduce(x.astype(np.longdouble), axis, keepdims=True)
    return np.exp(x - log_total.astype(x.dtype))


@caught_by("special.minus_infinity")
def minus_infinity_is_minus_1e9(x, axis):
    return simple(np.where(x == -np.inf, x.dtype.type(-1e9), x), axis)


@caught_by("special.minus_infinity")
def minus_infinity_gives_a_subnormal(x, axis):
    return np.maximum(simple(x, axis), np.finfo(x.dtype).smallest_subnormal)


@caught_by("special.minus_infinity")
def a_first_tile_of_minus_infinity_gives_nan(x, axis):
    first_tile = _first(_peak, lambda n: min(n, 4096))(x, axis)
    return simple(x, axis) + (first_tile - first_tile)


@caught_by("special.nan")
def hides_nan(x, axis):
    return np.nan_to_num(simple(x, axis))


@caught_by("special.nan")
def nan_stays_in_its_entry(x, axis):
    return np.where(np.isnan(x), x, simple(np.where(np.isnan(x), -np.inf, x), axis))


@caught_by("special.nan")
def nan_leaks_into_other_slices(x, axis):
    return simple(x, axis) + 0 * x.max()


@caught_by("arrays.result")
def always_float64(x, axis):
    return simple(x.astype(np.float64), axis)


@caught_by("arrays.result")
def returns_a_list(x, axis):
    return simple(x, axis).tolist()


@caught_by("arrays.inputs_unchanged")
def shifts_in_place(x, axis):
    y = simple(x, axis)
    x -= _peak(x, axis)
    return y


_buffers, _results = {}, {}


@caught_by("arrays.fresh_results")
def reuses_its_output(x, axis):
    out = _buffers.setdefault((x.shape, x.dtype), np.empty_like(x))
    out[...] = simple(x, axis)
    return out


@caught_by("arrays.fresh_results")
def remembers_results_by_identity(x, axis):
    return _results.setdefault((id(x), axis), (x, simple(x, axis)))[1].copy()


@caught_by("arrays.layouts")
def ignores_memory_order(x, axis):
    return simple(x.ravel("K").reshape(x.shape), axis)


@caught_by("arrays.layouts")
def ignores_negative_strides(x, axis):
    return simple(x[..., ::-1] if x.strides[-1] < 0 else x, axis)


@caught_by("arrays.layouts")
def needs_a_writable_input(x, axis):
    x[...] = x
    return simple(x, axis)


@caught_by("examples.tutorials")
def base_two(x, axis):
    return simple(x, axis, exp=np.exp2)


def integer_axes_only(x, axis):
    if not isinstance(axis, int):
        raise NotImplementedError("one axis at a time")
    return simple(x, axis)


def shouts_markup(x, axis):
    raise RuntimeError("[/bold] <script>alert(1)</script> $title")
