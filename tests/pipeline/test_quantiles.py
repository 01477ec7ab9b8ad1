import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import mean_pinball_loss

from driftd import DriftdError
from driftd.testing import replay
from support import predicted

LEVELS = [0.01, 0.1, 0.37, 0.5, 0.9, 0.99]


@pytest.fixture(scope="module")
def skewed():
    rng = np.random.default_rng(3)
    x = rng.normal(size=12_000)
    y = np.exp(0.5 * x) * rng.gamma(2, size=len(x))
    run = replay([{"x": a, "y": b} for a, b in zip(x.tolist(), y.tolist(), strict=True)], quantiles=LEVELS)
    return x, y, run, np.array([list(line["quantiles"].values()) for line in run.predictions[1:]])


def test_they_are_those_of_the_true_distribution(skewed):
    x, y, run, quantiles = skewed
    assert (np.diff(quantiles) >= 0).all()
    assert (y[6001:, None] <= quantiles[6000:]).mean(axis=0) == pytest.approx(LEVELS, abs=0.025)
    truth = np.exp(0.5 * x[6001:, None]) * stats.gamma.ppf(LEVELS[2:5], 2)
    assert np.abs(quantiles[6000:, 2:5] / truth - 1).mean() < 0.15
    assert predicted(run)[6000:].sum() == pytest.approx(y[6000:].sum(), rel=0.03)


def test_the_figures_are_those_of_the_predictions(skewed):
    _, y, run, quantiles = skewed
    figures, errors = run.metrics["all"], predicted(run)[1:] - y[1:]
    losses = [mean_pinball_loss(y[1:], own, alpha=level) for own, level in zip(quantiles.T, LEVELS, strict=True)]
    assert figures["pinball"] == pytest.approx(np.mean(losses))
    assert figures["coverage_0.9"] == pytest.approx((y[1:] <= quantiles[:, 4]).mean())
    assert (figures["bias"], figures["wape"]) == pytest.approx(
        np.array([errors.sum(), np.abs(errors).sum()]) / y[1:].sum()
    )


def test_one_wild_label_does_not_wreck_the_mean():
    y = 50 + np.random.default_rng(0).normal(size=2000)
    y[1000] = 1e12
    assert np.abs(predicted(replay([{"y": value} for value in y.tolist()]))[1100:] - 50).mean() < 0.5


def test_any_model_gives_them_and_keeps_its_predictions():
    records = [{"y": value} for value in np.random.default_rng(0).normal(size=300).tolist()]
    with_, without = replay(records, model="ttmp", quantiles="0.9", horizon=2), replay(records, model="ttmp")
    assert predicted(with_)[1:].tolist() == predicted(without)[1:].tolist()
    assert (
        with_.predictions[-1]["forecasts"][0]["quantiles"]["0.9"] > with_.predictions[-1]["forecasts"][0]["prediction"]
    )


@pytest.mark.parametrize("levels", ["0.001", "1", "median"])
def test_other_levels_are_refused(levels):
    with pytest.raises(DriftdError, match=r"from 0\.01 to 0\.99"):
        replay([], quantiles=levels)
