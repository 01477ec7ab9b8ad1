"""What trees, anomalies, entities and the page each cost."""

import contextlib
import shutil
import threading
import time

import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright

from benchmarks.common import LONG_ROUNDS, NAMES, arrays, cpu_seconds, medians, seconds, usage_of
from benchmarks.on_kafka import loaded
from benchmarks.processes import COUNT, write
from driftd import Learner
from support import DRIFTD, driftd, wait_for
from support.broker import running
from support.sizes import key_bytes
from support.workers import workers

WITHOUT_TREES = """
from msgspec.structs import replace
from driftd import hookimpl
from driftd_plugins.models.auto import auto

def treeless(request):
    model = auto(request)
    maps = tuple(own for own in model.feature_maps if own.name != "curve")
    others = tuple(own for own in model.predictors if own.name != "boosted" and "curve" not in own.inputs)
    return replace(model, feature_maps=maps, predictors=others)

@hookimpl
def register_models():
    return [treeless]
"""


def added_time(folder, without, with_):
    """The share of CPU time that the second options add to a replay with the first."""
    file, few = write(folder / "in.jsonl", COUNT, 1), write(folder / "few.jsonl", 10, 1)
    driftd("replay", few, "--key", "k", *with_)  # compiles
    command = [*DRIFTD, "replay", file, "--key", "k", "--predictions", folder / "out.jsonl"]
    runs = {"without": lambda: cpu_seconds(*command, *without), "with": lambda: cpu_seconds(*command, *with_)}
    times = medians(runs, LONG_ROUNDS)
    return times["with"] / times["without"] - 1


def trees(folder):
    (plugin := folder / "treeless.py").write_text(WITHOUT_TREES)
    print(f"trees add {added_time(folder, ['--plugin', plugin, '--model', 'treeless'], []):.0%} (target: 25%)")
    (x, y, _), learner, times = arrays(50_000), Learner(), []
    for row, label in zip(x.tolist(), y.tolist(), strict=True):
        started = time.thread_time()
        learner.learn_one(dict(zip(NAMES, row, strict=True)), label)
        times.append(time.thread_time() - started)
    print(f"after the first ten, the slowest record takes {1000 * max(times[10:]):.1f} ms (target: 10)")


def anomalies(folder):
    size = key_bytes(10, time="t", anomalies=True) - key_bytes(10, time="t")
    print(
        f"{added_time(folder, [], ['--anomalies']):.0%} more time (target: 25%), and {size} bytes a key (target: 4 KB)"
    )


def cards(folder):
    """Ten million payments, each with a card of its own."""
    rng, file = np.random.default_rng(0), folder / "in.csv"
    for start in range(0, 10_000_000, 1_000_000):
        amounts = rng.lognormal(3, 1, 1_000_000).round(2)
        table = pd.DataFrame({"card": np.arange(start, start + len(amounts)), "amount": amounts, "y": amounts > 200})
        table.to_csv(file, index=False, header=not start, mode="a")
    _, memory = usage_of(*DRIFTD, "replay", file, "--categorical", "card", "--task", "classification")
    print(f"{memory:.2f} GB (target: 1)")


def report(folder):
    file, page = write(folder / "in.jsonl", 1_000_000, 10_000), folder / "report.html"
    cpu_seconds(*DRIFTD, "replay", file, "--key", "k", "--model", "ttmp", "--report", page)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser,
    ):
        tab = browser.new_page()
        opening = seconds(tab.goto, page.as_uri()) + seconds(tab.wait_for_selector, "#key-rows button")
    print(f"{page.stat().st_size / 1e6:.1f} MB (target: 10), which open in {opening:.1f} s (target: 3)")


def page(folder):
    """A worker with 10,000 keys and a backlog, whose page is fetched every five seconds."""

    def speed(is_watched):
        worker, done = start_worker(topic, "--key", "k", "--group", kafka.topic()), threading.Event()
        wait_for(lambda: worker.total("driftd_records_total") > COUNT // 10, 600)
        started, first = time.perf_counter(), worker.total("driftd_records_total")

        def watch():
            while is_watched and not done.wait(5):
                worker.get("/")

        (watcher := threading.Thread(target=watch)).start()
        while (count := worker.total("driftd_records_total")) < COUNT:
            time.sleep(0.5)
        rate = (count - first) / (time.perf_counter() - started)
        done.set()
        watcher.join()
        worker.stop()
        return rate

    with running() as kafka, contextlib.redirect_stdout(None), workers(kafka, folder) as start_worker:
        topic = loaded(kafka, COUNT, 10_000)
        rates = medians({"alone": lambda: speed(False), "watched": lambda: speed(True)}, LONG_ROUNDS)
    print(f"an open page costs {1 - rates['watched'] / rates['alone']:.1%} of the speed (target: 5%)")
