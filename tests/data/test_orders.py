"""Sorting and selecting, against NumPy. The data are simulated."""

import numpy as np
import pandas as pd
import pytest

from curvewise.data.gathering import gather
from curvewise.data.groups import number_groups
from curvewise.data.weighting import order_by, sample_in_order, upper_median


@pytest.mark.parametrize("count", [1, 40, 5000])
def test_order_by_is_a_lexical_sort(rng, count):
    keys = [rng.integers(-1, 3, count), rng.normal(size=count).round(1), rng.integers(0, 9, count)]
    assert (order_by(*keys) == np.lexsort(keys[::-1])).all()


@pytest.mark.parametrize("digits", [0, 2, 15])
def test_a_sample_and_a_median_are_those_of_the_sorted_rows(rng, digits):
    x, y = rng.lognormal(size=40_000).round(digits), rng.normal(size=40_000)
    order = np.lexsort([y, x])
    expected = gather(x[order], y[order], None).sample(100)
    assert (sample_in_order(gather(x, y, None), 100).y == expected.y).all()
    assert upper_median(x) == x[order[20_000]]


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_labels_are_numbered_alike_in_any_dtype(dtype):
    cells = ["é", "b", None, "e\u0301", "", "a", "b"]
    codes, names = number_groups(pd.Series(cells, dtype=dtype))
    assert names == ("a", "b", "é")
    np.testing.assert_array_equal(codes, [2, 1, np.nan, 2, np.nan, 0, 1])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("labels", [[-0.0, 0.0, 1.5], [0.0, -0.0, 1.5], [-0.0, -0.0, 1.5]])
def test_a_label_of_zero_has_no_sign(labels, dtype):
    codes, names = number_groups(np.array(labels, dtype))
    assert names == ("0", "1.5")
    assert codes.tolist() == [0, 0, 1]
