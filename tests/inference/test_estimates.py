"""The multiples of a standard error that intervals take."""

import math

import pytest
from scipy.special import stdtrit

import curvewise as cw
from curvewise.inference.estimates import quantile


@pytest.mark.parametrize("dof", [199_999, 200_001, 5e6, 1e12, math.inf])
@pytest.mark.parametrize("level", [0.01, 0.6827, 0.95, 1 - 1e-6, 1 - 1e-15])
def test_the_series_for_many_rows_gives_students_t(level, dof):
    assert quantile(level, dof) == pytest.approx(-stdtrit(dof, (1 - level) / 2), rel=1e-13)


def test_a_band_prints_plain_numbers():
    fit = cw.fit([0, 1, 2, 3, 4], [1, 3, 4, 8, 9], "line")
    assert str(fit.band(2)).startswith("Band(mean=5., sd=0.3559")
    assert str(fit.band([1, 2])).startswith("Band(mean=[2.9, 5. ], sd=[0.4358")
