"""Every algorithm still learns the weights that it learnt when its run was recorded."""

import json

import numpy as np
import pytest

from rlathlon.algorithms.catalogue import ALGORITHMS, STOCK_ALGORITHMS
from tests.golden.golden_runs import RUNS, WEIGHTS, golden_spec, trained_weights

# As a share of how far training moved the weights. With the vector instructions of numba, torch and NumPy
# switched off, CrossQ is off by 2e-4, and the others by less than 1e-5.
TOLERANCE = 2e-3


def test_every_algorithm_has_a_golden_run():
    assert {algorithm for algorithm, _, _ in RUNS.values()} == {*ALGORITHMS, *STOCK_ALGORITHMS}


@pytest.mark.parametrize("name", RUNS)
def test_the_weights_are_those_on_record(name, store):
    golden = json.loads((WEIGHTS / f"{name}.json").read_text())
    error = np.linalg.norm(trained_weights(golden_spec(name), store) - golden["weights"]) / golden["moved"]
    print(f"{name} is off by {error:.1e} of the distance that it moved")
    assert error < TOLERANCE
