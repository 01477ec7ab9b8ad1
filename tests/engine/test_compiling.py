"""Compiled plugins mean what their Python says, whatever has been compiled or cached before."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

from driftd import DriftdError, Learner
from driftd.testing import replay
from support import linear_records, write_lines

SOURCE = """
from typing import ClassVar, Literal
import numba
import numpy as np
from driftd import Scalar, State, StepRule, add_scaled, dot, hookimpl, kernel

WEIGHTS = np.array([0.5, 0.25])

class Base(StepRule):
    @kernel
    def step(self, theta, scores, example):
        add_scaled(theta[0], example.x, self.rate() * (example.y[0] - scores[0]))

def made(label, value):
    class Made(Base):
        name = label

        @kernel
        def rate(self):
            return value
    return Made

def lookalike(label, value):
    class Lookalike(made(label, value)):
        shared = True
    return Lookalike

class Terse(Base):
    name = "terse"
    shared = True
    value: float = 0.05

    def __repr__(self):
        return "terse"

    @kernel
    def rate(self):
        return self.value

class EngineName(Base):
    name = "engine-name"
    targets: int = 4
    rates = State("targets", fill=0.01)

    @kernel
    def rate(self):
        return self.rates.sum()

class Constants(Base):
    name = "constants"
    mode: Literal["a", "b"] = "b"
    rates = State(2, fill=0.1)

    @kernel
    def rate(self):
        return 0.0 if self.mode == "c" else dot(self.rates, WEIGHTS)

@numba.njit
def clip(a):
    for j in range(len(a)):
        a[j] = min(max(a[j], -3.0), 3.0)
    return a

class Njit(StepRule):
    name = "njit"
    first = State("features")

    @kernel
    def prepare(self, example):
        clip(self.first)

    @kernel
    def step(self, theta, scores, example):
        gradient = example.x * (example.y[0] - scores[0])
        self.first[0] = clip(gradient)[0]
        theta[0] += np.full(len(gradient), 0.05) * gradient

class Flattens(StepRule):
    name = "flattens"
    square = State("features", "features")
    corner = Scalar()

    @kernel
    def prepare(self, example):
        self.corner = self.square.flatten()[0]

    @kernel
    def step(self, theta, scores, example):
        self.corner = self.square.flatten()[0]

class Fraction(Base):
    name = "fraction"
    count: int = 2.5

class Shared(Base):
    name = "shared"
    RATE: ClassVar[float] = 0.1

    @kernel
    def rate(self):
        return self.RATE

@hookimpl
def register_step_rules():
    factory_made = [made("fast", 0.05), made("slow", 0.01), lookalike("fast-too", 0.05), lookalike("slow-too", 0.01)]
    return [*factory_made, Terse, EngineName, Constants, Njit, Flattens, Fraction, Shared]
"""
X = np.random.default_rng(0).normal(size=(60, 5))


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    file = tmp_path_factory.mktemp("plugin") / "rules.py"
    file.write_text(SOURCE)
    return str(file)


def predictions(plugin, step, **options):
    return Learner(plugin=plugin, model="gd", step=step, **options).predict_learn(X, X @ np.arange(5))


def in_new_process(code, folder, **environment):
    """What the code prints, and whether it compiled anything."""
    prelude = "import logging, numpy as np; from driftd import Learner; logging.basicConfig(level='INFO')\n"
    run = subprocess.run(
        [sys.executable, "-B", "-c", prelude + code],
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=False,
    )
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout), "compiling" in run.stderr


@pytest.mark.parametrize("steps", [["fast", "slow"], ["engine-name"], ["constants"], ["njit"]], ids="+".join)
def test_compiled_equals_interpreted(plugin, steps):
    for step in steps:
        compiled = predictions(plugin, step)  # first, since interpreting would compile an njit helper
        np.testing.assert_allclose(compiled, predictions(plugin, step, interpret=True), rtol=1e-9)


@pytest.mark.parametrize("steps", [["slow-too", "fast-too"], ["terse:value=0.01", "terse:value=0.05"]], ids="+".join)
def test_step_rules_that_print_alike_stay_apart(plugin, steps):
    found, unshared = (
        predictions(plugin, None, tracks=[{"step": step} for step in each], interpret=True)
        for each in (steps, ["slow", "fast"])
    )
    np.testing.assert_array_equal(found, unshared)


def test_all_that_a_kernel_allocates_is_freed(plugin, tmp_path):
    code = f"""
from numba.core.runtime import rtsys
learner, x = Learner(plugin={plugin!r}, model="gd", step="flattens"), np.ones((1000, 3))
learner.predict_learn(x, x[:, 0])
print(list(rtsys.get_allocation_stats()[:2]))
"""
    (allocated, freed), _ = in_new_process(code, tmp_path, NUMBA_NRT_STATS="1")
    assert allocated >= 1900
    assert allocated - freed < 100


RULE = """
import tuning.rates
from driftd import StepRule, hookimpl, kernel

class Rule(StepRule):
    name = "rule"

    @kernel
    def step(self, theta, scores, example):
        theta[0, 0] += {step}

@hookimpl
def register_step_rules():
    return [Rule]
"""
ONE_STEP = """
learner = Learner(plugin="rule.py", model="gd", step="rule", raw=True)
learner.learn_one({"a": 2, "b": 4}, 0)
print(learner.predict_one({"a": 0, "b": 0}))
"""


def write_rule(folder, constant, step):
    """A step rule that reads a constant of another module, which the environment may set."""
    (folder / "tuning").mkdir()
    (folder / "tuning" / "rates.py").write_text(f"import os\n{constant}")
    (folder / "rule.py").write_text(RULE.format(step=step))


@pytest.mark.slow
def test_the_cache_follows_constants_elsewhere_and_keeps_each_version(tmp_path):
    write_rule(tmp_path, "RATE = float(os.environ['RATE'])", "tuning.rates.RATE")
    runs = [in_new_process(ONE_STEP, tmp_path, RATE=rate) for rate in ("0.5", "0.25", "0.5")]
    assert runs == [(0.5, True), (0.25, True), (0.5, False)]

    # Each version's file now holds the code of the other.
    first, second = tmp_path.glob("__pycache__/*.nbc")
    codes = first.read_bytes(), second.read_bytes()
    first.write_bytes(codes[1])
    second.write_bytes(codes[0])
    assert [in_new_process(ONE_STEP, tmp_path, RATE="0.25") for _ in range(2)] == [(0.25, True), (0.25, False)]


def test_the_cache_follows_a_slice(tmp_path):
    write_rule(tmp_path, "PART = slice(int(os.environ['START']), 3)", "example.x[tuning.rates.PART].sum()")
    assert [in_new_process(ONE_STEP, tmp_path, START=start)[0] for start in "12"] == [6, 4]


@pytest.mark.parametrize("kept", [0, 0.5], ids=["emptied", "cut"])
def test_a_damaged_file_in_the_cache_is_compiled_again(tmp_path, kept):
    write_rule(tmp_path, "RATE = 0.5", "tuning.rates.RATE")
    in_new_process(ONE_STEP, tmp_path)
    for file in tmp_path.glob("__pycache__/*.nb?"):
        os.truncate(file, int(kept * file.stat().st_size))
    assert [in_new_process(ONE_STEP, tmp_path) for _ in range(2)] == [(0.5, True), (0.5, False)]


@pytest.mark.parametrize(
    "misfit",
    [
        "import sys; sys.modules['numba'] = None",
        "import numba.core.caching as caching; del caching.FunctionCache",
        "import numba.core.lowering as lowering; del lowering.BaseLower.extract_function_arguments",
        "import driftd.jit._compiler as compiler; compiler.accept_address = None",
    ],
    ids=["no numba", "on import", "for plugins", "for the loop"],
)
def test_a_numba_that_does_not_fit_stops_the_run(tmp_path, misfit):
    file = write_lines(tmp_path / "in.jsonl", linear_records(100))
    command = [sys.executable, "-c", f"{misfit}\nfrom driftd.cli import main; main()"]
    run = subprocess.run([*command, "replay", file, "--model", "ttmp", "--json"], capture_output=True, text=True)
    assert run.returncode == 1
    assert "the installed numba does not fit" in run.stderr and "Traceback" not in run.stderr
    asked = [*command, "replay", file, "--model", "ttmp", "--json", "--interpret"]
    summary = json.loads(subprocess.run(asked, capture_output=True, check=True).stdout)
    assert summary["metrics"]["all"] == pytest.approx(replay(file, model="ttmp").metrics["all"])


def test_a_fraction_in_an_int_option_is_refused(plugin):
    with pytest.raises(DriftdError, match=r"option count is declared as int, but holds 2\.5"):
        predictions(plugin, "fraction")


def test_an_error_in_a_helper_method_gives_its_cause_and_line(plugin):
    line = SOURCE.splitlines().index("        return self.RATE") + 1
    with pytest.raises(DriftdError, match=rf"Unknown attribute 'RATE'.*rules.py\", line {line}\)"):
        predictions(plugin, "shared")
