"""Banks of tracks that need no tuning: the weighter picks among a grid of speeds and kinds of drift.

The steps are Kalman filters a factor of 10 to 100 apart in process noise, on all parameters or on
the level alone. Each drift family sits behind the steps whose speed suits it (slow steps, long
windows) and is its own proxy, so that its errors feed back and die out.
"""

from functools import partial

from driftd import Model, Request, Track
from driftd_plugins.drift_families.acceleration import Acceleration
from driftd_plugins.drift_families.profile import Profile
from driftd_plugins.drift_families.reversion import Reversion
from driftd_plugins.drift_families.seasonal import Seasonal
from driftd_plugins.drift_families.trend import Trend
from driftd_plugins.step_rules.class_means import ClassMeans
from driftd_plugins.step_rules.jump_kalman import JumpKalman
from driftd_plugins.step_rules.kalman import Kalman
from driftd_plugins.weighters.fixed_share import FixedShare

DAY, WEEK, YEAR = 86400.0, 7 * 86400.0, 365.2425 * 86400.0
_WEIGHTER = FixedShare(rate=0.15, share=2e-3)


def _all(noise: float) -> Kalman:
    return Kalman(noise=noise)


def _level(noise: float) -> Kalman:
    return Kalman(noise=1e-6, level=float(noise))


def _passing(life: float, share: float) -> Reversion:
    return Reversion(scope="level", life=float(life), share=share)


def light(request: Request) -> Model:
    """Reacts at many speeds, and anticipates trends, cycles and reversion where that pays."""
    tracks = [*_reacting(request), *_anticipating()]
    if request.timed:
        tracks += _calendar()
    for period in request.periods:
        tracks += _cycle(period)
    tracks += [Track(step, drift) for drift in request.drifts for step in (_all(1e-4), _all(1e-2), _level(1))]
    return Model(tuple(tracks), _WEIGHTER)


def reactive(request: Request) -> Model:
    """The no-drift tracks of `light`, for comparison."""
    if request.drifts:
        raise ValueError("it has no drift; use auto with --drift")
    return Model(tuple(_reacting(request)), _WEIGHTER)


def _reacting(request: Request) -> list[Track]:
    steps = [*map(_all, (0.0, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1)), _level(1e-2), _level(1)]
    # Runs of one class need a step that can change the verdict at once.
    fastest = Kalman(noise=1e-6, level=30.0, boost=8.0) if request.classes else _level(30)
    means = (ClassMeans(memory=30.0, temper=2.0), ClassMeans(recency=1.0, temper=3.0)) if request.classes else ()
    return [Track(step) for step in (*steps, fastest, *means, JumpKalman())]


def _anticipating() -> list[Track]:
    return [
        Track(_all(1e-5), Trend(window=512.0)),
        Track(_all(1e-4), Trend(window=128.0)),
        Track(_all(1e-3), Trend(window=32.0)),
        Track(_all(1e-3), Acceleration(window=64.0)),
        Track(_all(1e-2), Reversion(life=32.0)),
        Track(_level(1e-2), Trend(window=1024.0, scope="level")),
        Track(_level(1e-2), Trend(window=64.0, scope="level")),
        Track(_level(1), Trend(window=256.0)),
        Track(_level(1), Trend(window=8.0, damping=32.0, scope="level")),
        Track(_level(1), _passing(3, 0.8)),
        Track(_level(1), _passing(32, 0.9)),
    ]


def _calendar() -> list[Track]:
    day = Profile(period=DAY, share=0.1, scope="level")
    week = Profile(period=WEEK, bins=168, share=0.3, scope="level")
    year = Seasonal(period=YEAR, share=0.1, scope="level")
    trend = Trend(window=4096.0, scope="level")
    return [
        Track(_all(1e-4), Seasonal(period=DAY, share=0.3)),
        Track(_all(1e-4), Seasonal(period=WEEK, share=0.3, harmonics=3)),
        Track(_all(1e-4), Seasonal(period=YEAR, share=0.1, harmonics=2)),
        Track(_level(1e-2), tuple(Seasonal(period=period, share=0.3, scope="level") for period in (DAY, WEEK))),
        Track(_level(1e-2), (day, _passing(32, 0.5))),
        Track(_level(30), Profile(period=DAY, share=0.02, scope="level")),
        Track(_level(1), (day, week, _passing(32, 0.5))),
        Track(_level(30), (day, week, _passing(3, 0.5))),
        Track(_level(1), (year, trend, _passing(3, 0.8))),
        Track(_level(1e-2), (year, trend)),
    ]


def _cycle(period: float) -> list[Track]:
    profile = partial(Profile, period=period, bins=48, scope="level")
    return [
        Track(_all(1e-4), Seasonal(period=period)),
        Track(_all(1e-3), (Seasonal(period=period, share=0.3), Trend(window=256.0))),
        Track(_level(1e-2), (profile(share=0.6), Trend(window=512.0, scope="level"))),
        Track(_level(1), (profile(share=0.2), _passing(8, 0.5))),
    ]
