"""The four models of Dereziński & Bhaskar. ``--drift`` replaces their linear drift."""

from driftd import DriftFamily, Model, Request, Track
from driftd_plugins.drift_families.linear import Linear
from driftd_plugins.drift_families.seasonal import Seasonal
from driftd_plugins.step_rules.nlms import Nlms
from driftd_plugins.weighters.fixed_share import FixedShare

_STEP, _WEIGHTER = Nlms(), FixedShare()


def gd(request: Request) -> Model:
    """Gradient descent: one track, no drift."""
    if request.drifts or request.periods:
        raise ValueError("it has no drift; use amgd, ttnd or ttmp with --drift or --period")
    return Model((Track(_STEP),), _WEIGHTER)


def amgd(request: Request) -> Model:
    """Average Momentum Gradient Descent: one track, which learns its drift from its own path."""
    return Model(_drifting(request, "self"), _WEIGHTER)


def ttnd(request: Request) -> Model:
    """Two Track, with the drift learned from the no-drift track."""
    return Model((Track(_STEP), *_drifting(request, 0)), _WEIGHTER)


def ttmp(request: Request) -> Model:
    """Two Track, with the drift learned from the mixed prediction."""
    return Model((Track(_STEP), *_drifting(request, "mix")), _WEIGHTER)


def _drifting(request: Request, proxy: str | int) -> tuple[Track, ...]:
    drifts: tuple[str | DriftFamily, ...] = (
        *(request.drifts or [Linear()]),
        *(Seasonal(period=period) for period in request.periods),
    )
    return tuple(Track(_STEP, drift, proxy) for drift in drifts)
