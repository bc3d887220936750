import numpy as np
from arviz_stats.base import array_stats
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import signal

from plinkglm.bayes.convergence import measure_mixing


@settings(max_examples=40)
@given(
    chains=st.integers(2, 8),
    length=st.integers(20, 301),
    memory=st.floats(-0.7, 0.99),
    repeats=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_diagnostics_are_those_of_arviz(chains, length, memory, repeats, seed):
    rng = np.random.default_rng(seed)
    draws = signal.lfilter([1], [1, -memory], rng.standard_t(3, (chains, length, 3)), axis=1)
    draws[0, :, 0] += 2
    if repeats:
        draws = draws[:, np.sort(rng.integers(length, size=length))]
    axes = {"chain_axis": 0, "draw_axis": 1}

    mixing = measure_mixing(draws)

    assert_allclose(mixing.ess_bulk, array_stats.ess(draws, method="bulk", **axes), rtol=1e-9)
    tail = array_stats.ess(draws, method="tail", prob=(0.05, 0.95), **axes)
    assert_allclose(mixing.ess_tail, tail, rtol=1e-9)
    assert_allclose(mixing.rhat, array_stats.rhat(draws, **axes), rtol=1e-9)


def test_a_parameter_that_never_moves_has_no_rhat():
    assert np.isnan(measure_mixing(np.ones((4, 50, 1))).rhat).all()
