import numpy as np
import pytest
from numpy.testing import assert_allclose

from curvewise.subspaces import column_space, null_space, pinv, rank

B = np.array([[2, 1], [4, 2]])


def test_a_singular_matrix():
    assert rank(B) == 1
    assert_allclose(null_space(B) * 5**0.5, [[-1], [2]])
    assert_allclose(column_space(B) * 5**0.5, [[1], [2]])
    assert_allclose(pinv(B) @ [1, 2], [0.4, 0.2])
    assert_allclose(pinv(B) @ [1, 0], [0.08, 0.04])


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
@pytest.mark.parametrize(("rows", "columns", "true"), [(9, 5, 3), (4, 8, 4), (6, 6, 6), (3, 2, 0)])
def test_all_four_share_one_rule(rng, rows, columns, true, unit):
    plain = rng.normal(size=(rows, true)) @ rng.normal(size=(true, columns))
    matrix = plain * unit
    null, span = null_space(matrix), column_space(matrix)
    assert rank(matrix) == span.shape[1] == columns - null.shape[1] == true
    assert_allclose(matrix @ pinv(matrix), span @ span.T, atol=1e-12)
    assert_allclose(pinv(matrix) @ matrix, np.eye(columns) - null @ null.T, atol=1e-12)


def test_a_tolerance_is_relative():
    assert rank(np.diag([1e6, 10]), rtol=1e-3) == 1
