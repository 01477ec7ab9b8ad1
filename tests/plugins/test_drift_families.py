import numpy as np
import pytest

from driftd import Learner

RNG = np.random.default_rng(0)
T = np.cumsum(RNG.exponential(60, 6000))  # irregular, a minute apart on average
S = T / 60
X = RNG.normal(size=(6000, 2))

OWN_DRIFT = {
    "linear:window=200": np.c_[0.02 * S, -0.01 * S],
    "trend": np.c_[0.02 * S, -0.01 * S],
    "trend:window=32,damping=500": 5 * np.c_[np.sin(S / 150), np.cos(S / 200)],
    "acceleration:window=32": np.c_[1e-5 * S**2, -2e-5 * S**2],
    "seasonal:period=1h": np.c_[np.sin(2 * np.pi * S / 60), np.cos(4 * np.pi * S / 60)],
    "profile:period=1h,share=0.8": np.c_[np.abs(S % 60 - 30) / 10, (S % 60 / 30 - 1) ** 4],
    "dynamics": 5 * np.c_[np.sin(S / 60), np.cos(S / 60)],
    "fixed:shift=0 0.02 -0.01,every=1m": np.c_[0.02 * S, -0.01 * S],
}


def error(y, x=X, **options):
    return np.abs(Learner(time="t", **options).predict_learn(x, y, times=T) - y)[3000:].mean()


@pytest.mark.parametrize("drift", OWN_DRIFT)
@pytest.mark.parametrize("model", ["amgd", "ttmp"])
def test_a_family_halves_the_error_on_its_own_kind_of_drift(drift, model):
    y = (OWN_DRIFT[drift] * X).sum(axis=1) + 0.01 * np.random.default_rng(1).normal(size=6000)
    assert error(y, model=model, drift=drift, label_delay=10) < error(y, model="gd", label_delay=10) / 2


def test_reversion_halves_the_error_on_shocks_that_fade():
    y, shocks = np.zeros(6000), np.random.default_rng(1).normal(size=6000) * (np.arange(6000) % 30 == 1)
    for n in range(1, 6000):
        y[n] = y[n - 1] * np.exp(-(S[n] - S[n - 1]) / 8) + shocks[n]
    options = {"time": "t", "step": "ideal:alpha=1", "label_delay": 10}
    reacting, reverting = (
        np.abs(Learner(**options, **model).predict_learn(X[:, :0], y, times=T) - y)
        for model in ({"model": "gd"}, {"model": "amgd", "drift": "reversion:life=8"})
    )
    known = (np.arange(6000) % 30 > 11) & (np.arange(6000) > 3000)  # nothing can foresee a shock itself
    assert reverting[known].mean() < reacting[known].mean() / 2


def test_linear_is_exactly_equation_1():
    y, k = RNG.normal(size=100).cumsum(), 13
    theta = [0.0]
    for t in range(99):
        back = min(t, k)
        theta.append(theta[t] + 0.1 * (y[t] - theta[t]) + ((theta[t] - theta[t - back]) / back if t else 0))
    found = Learner(model="amgd", step="ideal", raw=True).predict_learn(np.empty((100, 0)), y)
    np.testing.assert_allclose(found[1:], theta[1:], atol=1e-12)


def test_dynamic_fixed_share_finds_the_right_rotation():
    def turn(angle):
        return f"fixed:matrix={np.cos(angle)} {-np.sin(angle)} {np.sin(angle)} {np.cos(angle)}"

    angles = np.cumsum(np.repeat([0.1, -0.2], 300))
    y = 10 * np.c_[np.cos(angles), np.sin(angles)]
    learner = Learner(model="ttnd", drift=[turn(0.1), turn(-0.2)], step="ideal", raw=True, target="a,b")
    distance = np.linalg.norm(learner.predict_learn(np.empty((600, 0)), y) - y, axis=1)
    assert distance[290] < 0.01
    assert distance[-1] < 0.01
