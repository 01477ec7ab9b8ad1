"""As a new user would: install into a fresh environment, outside the checkout, and follow the guides."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from support import ROOT
from support.guides import activated, blocks_of, run_script


class Environment:
    def __init__(self, folder):
        self.folder = folder
        subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
        self.variables = {
            **os.environ,
            "PATH": f"{folder}/venv/bin:{os.environ['PATH']}",
            "PIP_CONSTRAINT": str(ROOT / "constraints.txt"),
        }

    def run(self, script, **variables):
        return run_script(script, self.folder, self.variables | variables)

    def installed(self):
        """The hash of each of driftd's files, less pip's note of where they came from."""
        (record,) = self.folder.glob("venv/lib/*/site-packages/driftd-*.dist-info/RECORD")
        rows = csv.reader(record.read_text().splitlines())
        return {name: digest for name, digest, _ in rows if digest and not name.endswith("direct_url.json")}


@pytest.mark.slow
def test_a_new_users_first_hour(kafka, tmp_path):
    """One test, because each step needs the installation and the compiled kernels of the one before."""
    source, user = tmp_path / "source", Environment(tmp_path)
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    subprocess.run(
        [sys.executable, "-m", "build", "--outdir", tmp_path, source],
        check=True,
        capture_output=True,
    )
    user.run("pip install -q driftd-*.whl pytest hatchling")
    assert "anticipating" in user.run("driftd demo --seconds 0")
    from_wheel = user.installed()
    assert "driftd/py.typed" in from_wheel
    (tmp_path / "weeks.csv").write_text("t,y\n" + "".join(f"{86400 * n},{10 + n % 7}\n" for n in range(20_000, 20_200)))
    run = user.run("driftd replay weeks.csv --time t --horizon 3d --predictions - --report page.html")
    assert json.loads(run.splitlines()[199])["forecasts"][0]["prediction"] == pytest.approx(10 + 20_202 % 7, abs=0.3)
    assert "Plotly" in (tmp_path / "page.html").read_text()

    for language, name, code in blocks_of("write-a-plugin.md"):
        if language == "sh":
            user.run(code, DRIFTD_BROKERS=kafka.address, DRIFTD_METRICS_PORT="0")
        elif (tmp_path / name).exists():  # the scaffold wrote it
            assert code == (tmp_path / name).read_text()
            assert len(code.splitlines()) <= 30
        else:
            (tmp_path / name).write_text(code)
    (partition,) = json.loads(user.run(f"driftd inspect --topic tutorial --brokers {kafka.address} --json"))[
        "partitions"
    ]
    assert partition["keys"][0]["families"]["glide"] > 0.01

    for kind in "step-rule", "weighter", "evaluator":
        user.run(f"driftd plugins new {kind} my-{kind}")
    user.run("pip install -q --no-build-isolation ./driftd-my-* source/plugins/driftd-example")
    user.run("pytest -q driftd-my-* source/plugins/driftd-example --rootdir . -c /dev/null")

    user.run("cd source; git init -q; git add .; git -c user.name=test -c user.email=test@example.com commit -qm test")
    user.run(f"pip install -q --force-reinstall --no-deps git+{source.as_uri()}")
    assert user.installed() == from_wheel


@pytest.mark.slow
def test_the_guide_to_bringing_a_model(kafka, tmp_path):
    """Each `consume` must learn the whole topic without a fault, and beat the mean of the labels."""
    variables = activated(DRIFTD_BROKERS=kafka.address, DRIFTD_METRICS_PORT="0")
    summaries = []
    for language, name, code in blocks_of("bring-your-model.md"):
        if language == "python":
            (tmp_path / name).write_text(code)
            continue
        script = code.replace("--until-end", "--until-end --json")
        output = run_script(script, tmp_path, variables)
        summaries += [json.JSONDecoder().raw_decode(output)[0]] if script != code else []
    assert [(summary["learned"], summary.get("predictor_faults")) for summary in summaries] == [(3000, None)] * 4
    assert all(summary["metrics"]["window"]["r2"] > 0.3 for summary in summaries)


@pytest.mark.parametrize("command", ["--help", "consume --help"])
def test_help_imports_nothing_heavy(command):
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "driftd", *command.split()], capture_output=True, text=True
    )
    assert "Usage" in run.stdout
    assert not re.search(r"\b(numba|numpy|confluent_kafka|rich)\b", run.stderr)
