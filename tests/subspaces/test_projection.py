import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import pdist

import curvewise as cw
from curvewise.subspaces import projection_dimension, random_projection


def test_distances_are_kept(rng):
    points = rng.normal(size=(50, 1000))
    projected = random_projection(points, distortion=0.2)
    assert projected.shape[1] == projection_dimension(50, 0.2) == 587
    assert abs(pdist(projected) / pdist(points) - 1).max() < 0.2
    assert_allclose(random_projection(sparse.csr_array(points[:2]), 587), projected[:2], atol=1e-12)


@pytest.mark.parametrize(
    ("options", "message"),
    [({}, "either"), ({"k": 2, "distortion": 0.5}, "either"), ({"distortion": 0.1}, "has only 3")],
)
def test_bad_requests_are_refused(options, message):
    with pytest.raises(cw.InputError, match=message):
        random_projection(np.eye(3), **options)
