import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import ndimage, stats

from landloom.kernels.composite import composite
from landloom.kernels.masks import dilate
from landloom.kernels.recipes import Recipe, Reduction, padded_depth
from landloom.kernels.reductions import sorting_network
from support.archives import quietly


def reduce(stack, reduction, depth=None):
    recipe = Recipe(("a",), (False,), ((("band", "a"), reduction),))
    calibration = np.broadcast_to(np.array([0, 1, np.nan, -3e38, 3e38], "f4")[:, None], (1, 5, len(stack)))
    results = np.empty((2, *stack.shape[1:]), "f4")
    composite(recipe, [stack], np.ones(stack.shape, bool), calibration, depth or padded_depth(len(stack)), results)
    return results


def gappy(depth, seed, shape=(7, 9)):
    rng = np.random.default_rng(seed)
    stack = rng.normal(size=(depth, *shape)).round(seed % 4).astype("f4")  # with ties
    stack[rng.random(stack.shape) < rng.random(shape)] = np.nan
    stack[:, 0, 0] = np.nan
    return stack


def test_the_median_is_numpys_at_every_depth_from_1_to_200():
    for depth in range(1, 201):
        stack = gappy(depth, seed=depth)
        median, count = reduce(stack, Reduction("quantile"))
        np.testing.assert_array_equal(median, quietly(np.nanmedian, stack))
        np.testing.assert_array_equal(count, np.isfinite(stack).sum(0))


@settings(max_examples=6)
@given(depth=st.sampled_from([3, 11, 60]), q=st.floats(0, 1), seed=st.integers(0, 99))
@example(depth=11, q=1.0, seed=1)
@example(depth=11, q=0.9, seed=2)
def test_any_quantile_is_numpys(depth, q, seed):
    stack = gappy(depth, seed)
    np.testing.assert_allclose(reduce(stack, Reduction("quantile", q))[0], quietly(np.nanquantile, stack, q), atol=2e-5)


def first(stack, axis):
    return np.take_along_axis(stack, np.isfinite(stack).argmax(axis)[None], axis)[0]


@pytest.mark.parametrize(
    ("kind", "expected"),
    {
        "mean": np.nanmean,
        "std": np.nanstd,
        "min": np.nanmin,
        "max": np.nanmax,
        "first": first,
        "last": lambda stack, axis: first(stack[::-1], axis),
    }.items(),
)
def test_other_reductions_are_numpys_and_padding_changes_no_bit(kind, expected):
    stack = gappy(7, seed=3)
    result = reduce(stack, Reduction(kind))
    np.testing.assert_allclose(result[0], quietly(expected, stack), atol=1e-6)
    np.testing.assert_array_equal(result, reduce(stack, Reduction(kind), depth=64))


def test_the_mode_is_a_most_common_value():
    stack = gappy(9, seed=4)[:, 1:]
    mode = reduce(stack, Reduction("mode"))[0]
    votes = stats.mode(stack[:, np.isfinite(mode)], nan_policy="omit").count
    np.testing.assert_array_equal((stack == mode).sum(0)[np.isfinite(mode)], votes)


@given(size=st.integers(1, 48), seed=st.integers(0, 99))
def test_the_network_sorts(size, seed):
    values = np.random.default_rng(seed).permutation(size)
    for i, j in sorting_network(size):
        values[[i, j]] = sorted(values[[i, j]])
    assert values.tolist() == list(range(size))


@given(radius=st.floats(0.5, 12), seed=st.integers(0, 99))
def test_a_buffer_is_a_disc(radius, seed):
    mask = np.random.default_rng(seed).random((20, 9)) < 0.02
    mask[3, 3] = True
    np.testing.assert_array_equal(dilate(mask, radius), ndimage.distance_transform_edt(~mask) <= radius)
