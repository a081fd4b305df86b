import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from streamoom._native import simd
from streamoom._native.jit import kernel
from streamoom._native.simd import WIDTH, WIDTH64, load, store

vectors = arrays(np.float32, WIDTH, elements=st.floats(2**-10, 100, width=32))


@kernel
def every_operation(a, b, position, out, rounded):
    x, y = load(a, 0), load(b, 0)
    simd.prefetch(a, 0)
    store(out[0], 0, (x + y) * 2 - 1 / y)
    store(out[1], 0, simd.fma(x, 3.0, y))
    store(out[2], 0, simd.maximum(x, y) - simd.minimum(x, 5))
    store(out[3], 0, simd.one_hot(position) + 2 * simd.first(position))
    store(out[4], 0, simd.sqrt(x))
    store(out[5], 0, simd.log2(x))
    store(out[6], 0, simd.exp2(simd.splat(50) - x))
    store(rounded, 0, 0 - x)
    return (
        simd.total(load(rounded, 0)),
        simd.exact_total(x),
        simd.largest(x),
    )


@given(vectors, vectors, st.integers(0, WIDTH - 1))
def test_lanes_agree_with_numpy(a, b, position):
    out, rounded, index = np.zeros((7, WIDTH), np.float32), np.zeros(WIDTH, np.int16), np.arange(16)
    folded = every_operation(a, b, position, out, rounded)
    plain = [
        (a + b) * 2 - 1 / b,
        3 * a + b,
        np.maximum(a, b) - np.minimum(a, 5),
        (index == position) + 2 * (index < position),
        np.sqrt(a),
    ]
    np.testing.assert_allclose(out[:5], plain, rtol=1e-6)
    np.testing.assert_allclose(out[5], np.log2(a), atol=1e-3)
    np.testing.assert_allclose(out[6], np.exp2(50 - a), rtol=2e-4)
    np.testing.assert_array_equal(rounded, np.rint(-a))
    expected = rounded.sum(), a.sum(dtype=float), a.max()
    np.testing.assert_allclose(folded, expected, rtol=1e-14)


@kernel
def rough_operations(a, b, bits, out, sums):
    x, y = load(a, 0), load(b, 0)
    store(out[0], 0, simd.rough_log2_ratio(x, y))
    store(out[1], 0, simd.rough_rsqrt(x))
    store(out[2], 0, simd.bits_as_lanes(bits))
    simd.add_saturating(sums, 0, (x - y) * 256)


@given(vectors, vectors, st.integers(0, 2**WIDTH - 1), arrays(np.int16, WIDTH))
def test_rough_and_integer_operations_agree_with_numpy(a, b, bits, sums):
    out, expected = np.zeros((3, WIDTH), np.float32), sums + np.rint((a - b) * 256)
    rough_operations(a, b, bits, out, sums)
    np.testing.assert_allclose(out[0], np.log2(a / b), atol=0.09)
    np.testing.assert_allclose(out[1], a**-0.5, rtol=0.04)
    np.testing.assert_array_equal(out[2], bits >> np.arange(WIDTH) & 1)
    np.testing.assert_array_equal(sums, expected.clip(-(2**15), 2**15 - 1))


@kernel
def double_operations(a, b, count, out):
    x, y = load(a, 0), load(b, 0)
    store(out[0], 0, (x + y) * 0.1 - 1 / y)
    store(out[1], 0, simd.maximum(simd.sqrt(x), simd.splat64(0.1)))
    store(out[2], 0, simd.zero_first(x / simd.zero_first(y, count), count))
    return simd.total(x), simd.largest(x)


@given(arrays(np.float64, (2, WIDTH64), elements=st.floats(1e-100, 1e100)), st.integers(-1, 9))
def test_float64_lanes_keep_their_precision(pair, count):
    (a, b), out = pair, np.zeros((3, WIDTH64))
    folded = double_operations(a, b, count, out)
    late = np.arange(WIDTH64) >= count
    plain = [(a + b) * 0.1 - 1 / b, np.maximum(np.sqrt(a), 0.1), late * (a / b)]
    np.testing.assert_array_equal(out, plain)
    np.testing.assert_allclose(folded, (a.sum(), a.max()), rtol=1e-14)
