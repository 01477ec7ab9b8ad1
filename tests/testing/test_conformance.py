import pytest

from driftd import DriftdError
from driftd.registry import Registry
from driftd.testing import check_plugin
from driftd.testing._trial import Trial
from support import driftd

QUICK = ("kalman", "linear", "fixed-share", "conformal", "mae", "feature-drift", "ttmp", "json")
"""One of each kind that is quick to check. The others are slow tests."""
SMALL = {
    "boosted": ":memory=150,trees=3",
    "categories": ":slots=64",
    "curve": ":memory=150,trees=3",
    "entities": ":slots=64",
    "sparse": ":slots=64",
    "pretrained": ":memory=128",
    "cycle": ":size=96",
    "found-cycles": ":size=64,longest=24",
    "lightgbm": ":memory=60,every=40,wait=8,trees=3",
    "neighbours": ":memory=40",
    "net": ":memory=40,hidden=8",
}
"""The kit fills a plugin's longest array twice over, interpreted. With these, its rules also meet full arrays."""
BUILT_IN = [
    pytest.param(
        offer.name + SMALL.get(offer.name, ""),
        marks=[pytest.mark.slow] * (offer.name not in QUICK),
    )
    for offer in Registry().offers
    if offer.package == "driftd"
]
TEMPLATE = """
import random
from driftd import DriftFamily, Scalar, State, hookimpl, kernel

CALLS = {{}}

class Broken(DriftFamily):
    name = "broken"
    velocity = State("outputs", "features")
    three = State(3)
    count = Scalar()
    seen = []

    def __post_init__(self):
        self.token = CALLS[len(CALLS)] = len(CALLS)

    {mark}
    def observe(self, proxy, span):
        {observe}

    {mark}
    def move(self, theta, span):
        {move}

@hookimpl
def register_drift_families():
    return [Broken]
"""
BROKEN = {
    "bounds": {"move": "theta[0, theta.shape[1]] = 0"},
    "growth": {"observe": "self.three[: len(proxy.center)] = proxy.center"},
    "determinism": {"move": "theta += random.random()"},
    "pure prediction": {"move": "self.count += 1"},
    "finite state": {"observe": "self.velocity = proxy.surprise / span.elapsed"},
    "bounded state": {"observe": "self.seen.append(span.end)"},
    "resuming": {
        "observe": "CALLS[self.token] += 1",
        "move": "theta += 0.001 * (CALLS[self.token] - self.token)",
    },
    "compiled": {"mark": "@kernel", "move": "theta[0, 0] += (len(theta) * 2**62 * 4 > 0) * 0.1"},
}


@pytest.mark.parametrize(
    "name",
    [
        *BUILT_IN,
        "river:model=tree.HoeffdingTreeClassifier",
        "mirror:map=entropic",
        "kalman:width=2",
        "linear:window=100",
        "fixed:matrix=1 0.01 0 0.9",
    ],
)
def test_every_built_in_keeps_the_rules(name):
    assert check_plugin(name) is None


@pytest.mark.parametrize("rule", BROKEN)
def test_each_rule_catches_a_plugin_that_breaks_it(tmp_path, rule):
    (tmp_path / "broken.py").write_text(
        TEMPLATE.format(**{"mark": "", "observe": "pass", "move": "pass", **BROKEN[rule]})
    )
    with pytest.raises(AssertionError, match=f"\n{rule}: "):
        check_plugin("broken", plugin=[tmp_path / "broken.py"])


@pytest.mark.parametrize("place", ["int(self.count)", "int(self.count) % 301"], ids=["never wraps", "wraps late"])
def test_a_write_past_a_long_buffer_is_caught(tmp_path, place):
    source = TEMPLATE.format(mark="", observe=f"self.three[{place}] = 1; self.count += 1", move="pass")
    (tmp_path / "broken.py").write_text(source.replace("State(3)", "State(300)"))
    with pytest.raises(AssertionError, match=r"\nbounds: .*index 300"):
        check_plugin("broken", plugin=[tmp_path / "broken.py"])


def test_a_prediction_that_depends_on_its_own_label_is_caught(monkeypatch):
    """The loop gives a plugin no way to see a label early, so the leak is made by copying it into a feature."""
    feed = Trial.feed
    monkeypatch.setattr(Trial, "feed", lambda trial, records: feed(trial, [r | {"leak": r.get("y")} for r in records]))
    with pytest.raises(AssertionError, match=r"\nno leak: the label of record 13 "):
        check_plugin("nlms")


def test_a_wrong_option_is_not_blamed_on_the_plugin():
    with pytest.raises(DriftdError, match="trend has no option 'windw'"):
        check_plugin("trend:windw=3")


def test_a_family_that_reads_more_than_it_says_is_caught(tmp_path):
    source = TEMPLATE.format(mark="", observe="self.velocity = proxy.after - proxy.before", move="pass")
    (tmp_path / "broken.py").write_text(source.replace("seen = []", "before_only = True"))
    with pytest.raises(AssertionError, match="velocity is not finite"):
        check_plugin("broken", plugin=[tmp_path / "broken.py"])


def test_a_kernel_uses_arrays_as_numpy_does(tmp_path):
    """The loop passes only addresses and shapes, and its own code has no negative indices."""
    observe = "self.three[:] = 2; size = self.three[1] + proxy.scale[-1]; "
    observe += "self.velocity[...] = proxy.surprise[::-1].T.copy().T / size"
    move = "theta[:, ::2] += self.velocity[:, ::2] * theta.size / (theta.strides[0] + np.abs(theta).sum())"
    source = TEMPLATE.format(mark="@kernel", observe=observe, move=move)
    (tmp_path / "fine.py").write_text(source.replace("import random", "import numpy as np"))
    assert check_plugin("broken", plugin=[tmp_path / "fine.py"]) is None


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["feature-map", "predictor"])
def test_a_scaffold_of_the_second_stage_keeps_the_rules(tmp_path, kind):
    driftd("plugins", "new", kind, "mine", "--directory", tmp_path)
    assert driftd("plugins", "check", "--plugin", tmp_path / "driftd_mine.py").stdout == f"ok   {kind} mine\n"


SECOND_STAGE = """
from driftd import FeatureMap, Predictor, Scalar, hookimpl

class Broken({base}):
    name = "broken"
    tasks = ("regression",)
    count = Scalar(scope="partition")

    def names(self, stream):
        return ["only"]

    def {method}(self, array, record):
        {body}

@hookimpl
def register_{hook}():
    return [Broken]
"""
FEATURE_MAP = {"base": "FeatureMap", "method": "extract", "hook": "feature_maps"}
PREDICTOR = {"base": "Predictor", "method": "predict", "hook": "predictors"}


@pytest.mark.parametrize(
    ("kind", "body", "breach"),
    [
        (FEATURE_MAP, "array[1] = 0", "bounds: "),
        (PREDICTOR, "array[0] = 1 / int(record.labels < 50)", "bounds: predictor broken raised ZeroDivisionError"),
        (PREDICTOR, "array[0] = float('nan')", "bounds: .*NaN"),
        (PREDICTOR, "self.count += 1", "pure prediction: "),
    ],
)
def test_a_broken_part_of_the_second_stage_is_caught(tmp_path, kind, body, breach):
    (tmp_path / "broken.py").write_text(SECOND_STAGE.format(body=body, **kind))
    with pytest.raises(AssertionError, match=f"\n{breach}"):
        check_plugin("broken", plugin=[tmp_path / "broken.py"])
