import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

import curvewise as cw
from curvewise.subspaces import power_iteration, subspace_iteration, subspace_steps, svd, trim

M = [[1, 2], [3, 4]]


def test_the_error_shrinks_by_the_squared_ratio():
    result = power_iteration(M)
    assert_allclose(result.vectors, [[0.576048, 0.817416]], atol=5e-7)
    assert result.values[0] == pytest.approx(5.464986, abs=5e-7)
    assert result.residuals[-2] / result.residuals[-3] == pytest.approx(0.004484, abs=5e-7)
    assert_allclose(next(subspace_steps(M, [1, 0])), np.array([[10, 14]]) / np.hypot(10, 14))


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array, aslinearoperator])
@pytest.mark.parametrize("shape", [(50, 30), (30, 50)])
def test_it_agrees_with_lapack(rng, kind, shape):
    matrix = rng.normal(size=shape) * 0.7 ** np.arange(shape[1])
    _, values, vectors = np.linalg.svd(matrix)
    result = subspace_iteration(kind(matrix), 5, tol=1e-10)
    assert result.residuals[-1] <= 1e-10
    assert_allclose(result.values, values[:5], rtol=1e-12)
    assert_allclose(abs(result.vectors), abs(vectors[:5]), atol=1e-9)


def test_too_few_directions_and_too_few_steps():
    assert_allclose(subspace_iteration(np.ones((4, 4)), 2).values, [4, 0], atol=1e-14)
    assert power_iteration(np.zeros((3, 3))).values == [0]
    with pytest.raises(cw.FitError, match="after 20 steps"):
        power_iteration(np.diag([1, 0.999]), max_steps=20)
    with pytest.raises(cw.InputError, match="start"):
        subspace_steps(M, [0, 0])


def test_trimming_keeps_most_of_the_first_value(rng):
    assert_allclose(trim([0.9, 0.3, 0.3, 0.1]), [0.9, 0.3, 0.3, 0])
    kept = []
    for _ in range(2000):
        matrix = rng.exponential(size=rng.integers(5, 30, size=2)) ** 2
        U, s, Vt = svd(matrix, 1)
        kept.append(trim(U[:, 0]) @ matrix @ trim(Vt[0]) / s[0])
    assert 0.5 <= min(kept) < 0.95
    assert np.median(kept) > 0.88
