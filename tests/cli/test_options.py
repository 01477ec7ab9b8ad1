import json
import os

import pytest

from driftd.testing import replay
from support import driftd, linear_records, summary_of, write_lines

RECORDS = linear_records(200)


@pytest.fixture
def file(tmp_path):
    return write_lines(tmp_path / "in.jsonl", RECORDS)


def test_flags_beat_variables_which_beat_the_file(file, tmp_path):
    (tmp_path / "c.toml").write_text('label-delay = 1\ntopic = "for consume"\njson = true\n')
    command, environment = (
        ["replay", file, "--config", tmp_path / "c.toml"],
        {**os.environ, "DRIFTD_LABEL_DELAY": "2"},
    )
    runs = (
        driftd(*command),
        driftd(*command, env=environment),
        driftd(*command, "--label-delay", 3, env=environment),
    )
    assert [json.loads(run.stdout)["waiting"] for run in runs] == [1, 2, 3]


def test_free_lists_of_tracks(file, tmp_path):
    (tmp_path / "c.toml").write_text(
        'model = "light"\nweighter = "fixed-share"\n[[tracks]]\nstep = "nlms"\n'
        '[[tracks]]\nstep = "nlms"\ndrift = ["linear"]\nproxy = 0\n'
    )
    assert summary_of("replay", file, "--config", tmp_path / "c.toml") == replay(RECORDS, model="ttnd").summary
    flagged = summary_of("replay", file, "--config", tmp_path / "c.toml", "--model", "gd")
    assert flagged == replay(RECORDS, model="gd").summary


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("label-dlay = 1", "unknown key `label-dlay`; did you mean `label-delay`"),
        ('eval-window = "long"', "`eval-window`"),
        ('metrics-port = "high"', "key `metrics-port`"),
        ('[[tracks]]\nstpe = "nlms"', "`stpe`"),
        ("model = ", "line 1"),
    ],
)
def test_configuration_errors_name_the_key(file, tmp_path, text, words):
    (tmp_path / "c.toml").write_text(text + "\n")
    (line,) = driftd("replay", file, "--config", tmp_path / "c.toml", status=2).stderr.splitlines()
    assert words in line
    assert "c.toml" in line


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--modle gd", "--model"),
        ("--model best", "unknown model 'best'; installed: amgd, auto"),
        ("--drift linear:windw=3", "linear has no option 'windw'; it has: window"),
        ("--drift linear:window=0", "window must be at least 1"),
        ("--drift linear:window=wide", "option window cannot be 'wide'"),
        ("--drift seasonal", "needs the option period"),
        ("--step class-means", "needs --task classification"),
        ("--label-delay 5m", "needs --time"),
        ("--model gd --drift linear", "it has no drift"),
        ("--proxy 99", "must be self, mix"),
        ("--key @key", "belong to topics"),
    ],
)
def test_wrong_usage_is_one_line(file, options, words):
    (line,) = driftd("replay", file, *options.split(), status=2).stderr.splitlines()
    assert words in line


def test_the_input_is_never_overwritten(file):
    assert "would be overwritten" in driftd("replay", file, "--predictions", file, status=2).stderr
    assert "No such file" in driftd("replay", file.with_name("absent"), status=1).stderr


@pytest.mark.parametrize("style", ["text", "json"])
def test_users_text_stays_on_its_line(tmp_path, style):
    name = 'a"\n\x1b[2J<script>'
    file = write_lines(tmp_path / "in\n.jsonl", [{name: 1, "y": 1}, {name: "=1\nerror: forged", "y": 1}])
    lines = driftd("replay", file, "--log-format", style).stderr.splitlines()
    assert "\x1b" not in "".join(lines)
    if style == "json":
        assert [json.loads(line)["level"] for line in lines][-1] == "warning"
    else:
        assert lines[-1].startswith("warning: rejected")


def test_a_misspelt_command_gets_the_nearest():
    assert "Did you mean 'replay'?" in driftd("replya", status=2).stderr
