"""The compiled vector arithmetic, against NumPy."""

import itertools
import math

import numpy as np
import pytest

from driftd import DriftdError, add_product, add_scaled, dot, routine
from driftd.contracts.vectors import assign, blend, rescale, standardise
from driftd.testing import replay
from support import linear_records

LENGTHS = [*range(14), 101]


def everything(out, a, b, c):
    """Each result goes between two cells that must stay as they are."""
    end = len(a) + 1
    add_scaled(out[0, 1:end], a, 3)
    add_scaled(out[1, 1:end], out[1, 1:end], factor=0.3)
    rescale(out[2, 1:end], out[2, 1:end], a, 0.7)
    standardise(out[3, 1:end], a, b, c)
    blend(out[4, 1:end], a, 0.2, b, 0.9)
    assign(out[5, 1:end], c)
    out[5, 0] = dot(a, b)


@pytest.fixture(scope="module")
def compiled():
    return routine(everything)


@pytest.mark.parametrize("length", LENGTHS)
def test_compiled_results_are_numpys_and_stay_in_bounds(compiled, length):
    rng = np.random.default_rng(length)
    vectors = np.pad(rng.normal(size=(3, length)), [(0, 0), (4, 4)], constant_values=np.nan)[:, 4:-4]
    ours = rng.normal(size=(6, length + 2))
    numpys = ours.copy()
    compiled(ours, *vectors)
    everything(numpys, *vectors)
    np.testing.assert_array_equal(ours, numpys)
    assert ours[5, 0] == pytest.approx(math.fsum(vectors[0] * vectors[1]), abs=1e-13)


@pytest.mark.parametrize("length", LENGTHS[1:-1])
def test_an_infinite_cell_counts_once_wherever_it_is(compiled, length):
    out, ones = np.zeros((6, length + 2)), np.ones(length)
    for row in np.where(np.eye(length), np.inf, 1.0):
        compiled(out, row, ones, ones)
        assert out[5, 0] == np.inf


def test_a_column_is_refused_rather_than_misread(tmp_path):
    (tmp_path / "columns.py").write_text("""
from driftd import DriftFamily, add_scaled, hookimpl, kernel

class Columns(DriftFamily):
    name = "columns"

    @kernel
    def move(self, theta, span):
        add_scaled(theta[:, 0], theta[:, 1], 0.1)

@hookimpl
def register_drift_families():
    return [Columns]
""")
    with pytest.raises(DriftdError, match=r"add_scaled\(\) takes a row .* for target.*line 9"):
        replay(linear_records(5), plugin=str(tmp_path / "columns.py"), drift="columns")


def multiply(target, left, right):
    add_product(target, left, right)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_compiled_product_is_numpys_and_stays_in_bounds(dtype):
    rng, compiled = np.random.default_rng(0), routine(multiply)
    for rows, inner, columns in itertools.product((0, 1, 5, 6, 7, 13), (0, 3), (0, 1, 7, 8, 15, 16, 17, 49)):
        left, right, ours = (
            rng.normal(size=shape).astype(dtype) for shape in ((inner, rows), (inner, columns), (rows + 2, columns + 2))
        )
        numpys = ours.copy()
        compiled(ours[1:-1, 1:-1], left.T, right)
        multiply(numpys[1:-1, 1:-1], left.T, right)
        assert ours.tolist() == numpys.tolist()
