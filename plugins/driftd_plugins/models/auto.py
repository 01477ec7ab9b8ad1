"""The models with a second stage: feature maps and predictors, stacked on the first guess of `light`."""

from msgspec.structs import replace

from driftd import FeatureMap, Model, Predictor, Request
from driftd_plugins.feature_maps.calendar import Calendar
from driftd_plugins.feature_maps.categories import Categories
from driftd_plugins.feature_maps.changes import Changes
from driftd_plugins.feature_maps.curve import Curve
from driftd_plugins.feature_maps.cycle import Cycle
from driftd_plugins.feature_maps.entities import Entities
from driftd_plugins.feature_maps.found_cycles import FoundCycles
from driftd_plugins.feature_maps.lags import Lags
from driftd_plugins.feature_maps.tracks import Tracks
from driftd_plugins.forecasters.pretrained import Pretrained
from driftd_plugins.models.light import DAY, WEEK, YEAR, light
from driftd_plugins.predictors.boosted import Boosted
from driftd_plugins.predictors.lightgbm import LightGbm
from driftd_plugins.predictors.naive import Naive
from driftd_plugins.predictors.neighbours import Neighbours
from driftd_plugins.predictors.net import Net
from driftd_plugins.predictors.ridge import Ridge
from driftd_plugins.predictors.sparse import Sparse
from driftd_plugins.weighters.approximate_leader import ApproximateLeader
from driftd_plugins.weighters.settling_share import SettlingShare

_CATEGORIES = 16
"""The tracks cost more with each value that they take. Category statistics cover all the others."""
_TRACKS_WEIGHTER_FOR_CLASSES = SettlingShare(rate=0.15, first=0.15, share=2e-3)
"""That of `light`, except that the many noes of a rare event do not even out the weights."""
_MONTH = YEAR / 12


def auto(request: Request) -> Model:
    """Follows each key's drift, and learns from all keys what that still gets wrong."""
    tracks = light(request)
    return replace(
        tracks,
        weighter=_TRACKS_WEIGHTER_FOR_CLASSES if request.classes else tracks.weighter,
        categories=_CATEGORIES,
        feature_maps=_feature_maps(request),
        predictors=_for_classes(request) if request.classes else _for_numbers(request),
        final_weighter=ApproximateLeader(),
        keeps_sign=True,
        means=True,
        forecaster=Pretrained(),
    )


def thorough(request: Request) -> Model:
    """`auto` with LightGBM, which is a little more accurate and far slower."""
    model = auto(request)
    return replace(model, predictors=(*model.predictors, LightGbm(inputs="*")))


def empty(request: Request) -> Model:
    """No tracks, so that a --predictor stands alone on the record's own fields."""
    if request.drifts or request.periods:
        raise ValueError("it has no tracks to take --drift or --period")
    return Model((), SettlingShare(), categories=0)


def _feature_maps(request: Request) -> tuple[FeatureMap, ...]:
    """Where there may be many keys, each remembers less of its past."""
    maps: list[FeatureMap] = [Tracks(), Lags(), Categories()] if request.baseline else [Lags(), Categories()]
    monthly = [period for period in request.periods if request.timed and _is_months(period) and period < 12 * _MONTH]
    if request.timed:
        maps.append(Calendar(days=True) if monthly else Calendar())
    if request.timed and not request.classes:  # one class a cycle ago is mostly noise
        day, week, year = (100, 360, 112) if request.keyed else (600, 1100, 800)
        maps += [
            Cycle(period=DAY, size=day, fields=0 if request.keyed else 8),
            Cycle(period=WEEK, size=week, span=2.1 if request.keyed else 3.2),
            Cycle(period=YEAR, size=year, span=2.1),
        ]
    maps += [Cycle(period=period) for period in request.periods]
    if _finds_cycles(request):
        maps.append(FoundCycles())
    curve = () if request.classes else (Curve(calendar=request.timed),)
    return (*maps, Changes(), Entities(timed=request.timed), *curve)


def _is_months(period: float) -> bool:
    return abs(period / _MONTH - max(round(period / _MONTH), 1)) < 1e-9


def _finds_cycles(request: Request) -> bool:
    """With times and many keys, the calendar's cycles take all the room that a key has."""
    return not (request.timed and request.keyed)


def _for_numbers(request: Request) -> tuple[Predictor, ...]:
    """Two predictors correct the first guess, and one is free of it, for when long delays make it poor."""
    free = Net(anchor="center", inputs="scaled/* calendar* changes/* */level-* */change* lags/age")
    predictors: list[Predictor] = [Ridge(), Net(inputs="* -*/level-*"), free]
    if _finds_cycles(request):
        predictors.append(Naive(inputs="found-cycles/usual*short"))
    if request.baseline:
        predictors.append(Naive(inputs="tracks/*"))
    return (*predictors, Ridge(inputs="curve/*"), Naive(inputs="curve/alone*"), Boosted(), Sparse())


def _for_classes(request: Request) -> tuple[Predictor, ...]:
    """A baseline that has gone stale mostly needs its level and slope mended, which few inputs do soonest."""
    correcting = Ridge(inputs="* -*/level-* -calendar/year*"), Net(inputs="* -calendar/year*")
    free = (
        Ridge(anchor="center", inputs="scaled/* categories/slow* calendar/day*", penalty=50.0, memory=1e5),
        Net(anchor="center", inputs="scaled/* categories/* calendar/day*"),
    )
    trees = Boosted(anchor="center", inputs="* -calendar/year*", rate=0.15, memory=65_536)  # a rare class needs many
    trees_first = Boosted(anchor="center", inputs="record/* category/*")
    neighbours = (Neighbours(memory=memory) for memory in (50, 300, 2048, 16384))
    mending = (Ridge(inputs="lags/guess* tracks/*", memory=4000.0),) if request.baseline else ()
    return (*correcting, *free, *neighbours, *mending, trees, trees_first, Sparse())
