import numpy as np
import pytest
from scipy.special import softmax

from driftd import Learner

Y = np.random.default_rng(0).normal(size=150).cumsum()
TRACKS = [{"step": f"ideal:alpha={alpha}"} for alpha in (0.3, 0.6, 1)]


def run(tracks, **options):
    return Learner(model="light", tracks=tracks, raw=True, **options).predict_learn(np.empty((150, 0)), Y)[1:]


def fixed_share(weights, losses, history):
    weights = softmax(np.log(weights) - 0.3 * losses[-1])
    return 0.99 * weights + 0.01 / 3


def hedge(weights, losses, history):
    return softmax(-0.3 * np.sum(losses, axis=0))


def ml_poly(weights, losses, history):
    regrets = (np.array(history) * losses).sum(axis=1, keepdims=True) - losses
    weights = np.maximum(regrets.sum(axis=0), 0) / (1 + (regrets**2).sum(axis=0))
    return weights / weights.sum()


@pytest.mark.parametrize(
    ("weighter", "formula"),
    [("fixed-share:rate=0.3,share=0.01", fixed_share), ("hedge:rate=0.3", hedge), ("ml-poly", ml_poly)],
)
def test_against_the_formula(weighter, formula):
    history, losses, expected, scale = [np.ones(3) / 3], [], [], 0.0
    for n, (said, y) in enumerate(zip(np.array([run([track]) for track in TRACKS]).T, Y[1:], strict=True), 1):
        expected.append(history[-1] @ said)
        scale += ((y - expected[-1]) ** 2 - scale) / min(n, 64)
        losses.append(np.minimum((y - said) ** 2 / scale, 50))
        history.append(formula(history[-1], losses, history))
    np.testing.assert_allclose(run(TRACKS, weighter=weighter), expected, atol=1e-9)


def test_the_approximate_leader_comes_near_the_best_track():
    errors = [np.abs(run([track]) - Y[1:])[50:].mean() for track in TRACKS]
    assert np.abs(run(TRACKS, weighter="approximate-leader") - Y[1:])[50:].mean() < 1.08 * min(errors) < max(errors)
