"""Packages of plugins that are broken, or that clash."""

import os

from support import driftd, linear_records, summary_of, write_lines

LINEAR = """
from driftd import DriftFamily, hookimpl
class Mine(DriftFamily):
    name = "linear"
@hookimpl
def register_drift_families(): return [Mine]
"""


def install(folder, name, source):
    (folder / f"{name}.py").write_text(source)
    (folder / f"{name}-1.0.dist-info").mkdir()
    (folder / f"{name}-1.0.dist-info/METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    (folder / f"{name}-1.0.dist-info/entry_points.txt").write_text(f"[driftd]\nbuiltin = {name}\n")
    return {"env": {**os.environ, "PYTHONPATH": str(folder)}}


def test_they_are_reported_and_break_only_what_uses_them(tmp_path):
    install(tmp_path, "unimportable", "import nothing_like_this")
    install(tmp_path, "misspelt", "from driftd import hookimpl\n@hookimpl\ndef on_alram(): pass")
    environment, file = (
        install(tmp_path, "rival", LINEAR),
        write_lines(tmp_path / "in.jsonl", linear_records(20)),
    )
    problems = driftd("plugins", "list", **environment).stderr.splitlines()
    assert len(problems) == 3
    assert "on_alram" in problems[0]
    assert "unimportable failed to load: ModuleNotFoundError" in problems[1]
    assert "'linear' is offered by driftd and rival" in problems[2]
    assert summary_of("replay", file, **environment)["learned"] == 20
    assert "rival/linear" in driftd("replay", file, "--drift", "linear", status=2, **environment).stderr
    assert summary_of("replay", file, "--drift", "rival/linear", **environment)["learned"] == 20


def test_a_hook_that_raises_is_named(tmp_path):
    environment = install(tmp_path, "noisy", "from driftd import hookimpl\n@hookimpl\ndef on_scored(scored): 1 / 0")
    error = driftd("replay", write_lines(tmp_path / "in.jsonl", linear_records(20)), status=1, **environment).stderr
    assert "the on_scored hook of noisy raised ZeroDivisionError" in error


def test_the_listing():
    listed = {(plugin["kind"], plugin["name"]): plugin for plugin in summary_of("plugins", "list")}
    expected = {"package": "driftd", "options": {"window": 13}, "compiled": True}
    assert expected.items() <= listed["drift-family", "linear"].items()
    assert {kind for kind, _ in listed} == {
        "step-rule",
        "drift-family",
        "weighter",
        "feature-map",
        "predictor",
        "stage",
        "forecaster",
        "aggregate",
        "detector",
        "evaluator",
        "model",
        "format",
    }
