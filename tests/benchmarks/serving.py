"""`driftd serve` beside an endpoint that does nothing, and one model over merged partitions."""

import asyncio
import itertools
import os
import signal
import sys
import time
from collections import deque

import msgspec
import numpy as np
import psutil
import uvloop
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from benchmarks.common import messages
from driftd.http.listening import listen, make_server
from driftd.testing import replay
from support import ROOT, broker, driftd, wait_for
from support.servers import serving
from support.workers import consume_to_end, workers

KEYS, RECORDS, SECONDS, RATE, CONNECTIONS, LIST = 100, 100_000, 5, 2000, 16, 1000
MODELS = ("ttmp", "auto")


class Connection(asyncio.Protocol):
    """As little of HTTP as will do, since the client shares the processors with the server."""

    def __init__(self, answered):
        self.answered, self.data = answered, b""

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.data += data
        head, found, body = self.data.partition(b"\r\n\r\n")
        if found and len(body) == int(head.partition(b"content-length: ")[2].partition(b"\r")[0]):
            assert head.startswith(b"HTTP/1.1 200"), self.data
            self.data = b""
            self.answered(self)


async def load(port, bodies, connections, rate=None):
    """The latencies of requests at a fixed rate, each counted from when it was due; or of as many as are answered."""
    head = b"POST /predict HTTP/1.1\r\nHost: here\r\nContent-Length: %d\r\n\r\n"
    requests, latencies = itertools.cycle([head % len(body) + body for body in bodies]), []
    due, free, loop = deque(), deque(), asyncio.get_running_loop()

    def send():
        while due and free:
            connection = free.popleft()
            connection.due = due.popleft()
            connection.transport.write(next(requests))

    def answered(connection):
        latencies.append((now := time.perf_counter()) - connection.due)
        free.append(connection)
        if not rate and now < started + SECONDS:
            due.append(now)
        send()

    for _ in range(connections):
        free.append((await loop.create_connection(lambda: Connection(answered), "127.0.0.1", port))[1])
    started = time.perf_counter()
    for number in range(rate * SECONDS if rate else connections):
        moment = started + number / rate if rate else started
        while time.perf_counter() < moment:
            await asyncio.sleep(0.001)
        due.append(moment)
        send()
    while due or len(free) < connections:
        await asyncio.sleep(0.001)
    for connection in free:
        connection.transport.close()
    return np.array(latencies), time.perf_counter() - started


def measure(name, server, records):
    singles = [msgspec.json.encode(record) for record in records]
    lists = [msgspec.json.encode(records[start : start + LIST]) for start in range(0, len(records), LIST)]
    server.predict(records[:LIST])
    process = psutil.Process(server.process.pid)
    before = sum(process.cpu_times()[:2])
    paced, _ = uvloop.run(load(server.port, singles, CONNECTIONS, RATE))
    cost = (sum(process.cpu_times()[:2]) - before) / len(paced)
    most, seconds = uvloop.run(load(server.port, singles, CONNECTIONS))
    before = sum(process.cpu_times()[:2])
    listed, list_seconds = uvloop.run(load(server.port, lists, 2))
    list_cost = (sum(process.cpu_times()[:2]) - before) / (LIST * len(listed))
    median, worst = 1000 * np.percentile(paced, [50, 99])
    print(
        f"{name:5} at {RATE}/s: median {median:.1f} ms, p99 {worst:.1f} ms, {1e6 * cost:.0f} µs of processor each; "
        f"at most {len(most) / seconds:,.0f} requests/s; {LIST * len(listed) / list_seconds:,.0f} records/s in lists, "
        f"{1e6 * list_cost:.1f} µs of processor each; load average {os.getloadavg()[0]:.1f}",
        flush=True,
    )


def serve(folder):
    print(f"target: {RATE:,} single requests/s with p99 under 20 ms, and 30,000 records/s in lists of {LIST:,}")
    records = [msgspec.json.decode(value) for _, value in messages(RECORDS, KEYS)]
    questions = [{name: value for name, value in record.items() if name != "y"} for record in records[:5000]]
    with serving(folder / "log", command=(sys.executable, "-m", __name__)) as server:
        measure("bare", server, questions)
    for model in MODELS:
        replay(records, state_dir=folder / model, model=model, key="k")
        with serving(folder / "log", folder / model) as server:
            measure(model, server, questions)


def labels_due(folder):
    """Single requests, one after another, that each make held labels fall due: their key's own, or every key's."""
    stream = enumerate(messages(20_000 + KEYS, KEYS))
    records = [{**msgspec.json.decode(value), "t": n, "id": n} for n, (_, value) in stream]
    bodies = [msgspec.json.encode({**record, "t": 20_100}) for record in records[20_000:]]
    holding = {
        "delay": {"label_delay": "10m", "ignore": "id"},
        "default": {"id": "id", "label_default": 0, "label_timeout": "10m"},
    }
    print("target: 2,000 requests/s")
    for name, options in holding.items():
        replay(records[:20_000], state_dir=folder / name, key="k", time="t", **options)
        with serving(folder / "log", folder / name) as server:
            latencies, seconds = uvloop.run(load(server.port, bodies, 1))
        print(
            f"--label-{name:8} median {1000 * np.median(latencies):.1f} ms, {len(latencies) / seconds:,.0f} requests/s"
        )


def follow(folder):
    """How old a checkpoint is when it first answers. That includes the worker's time to write it."""
    print("target: at most 2 s")
    with broker.running() as kafka, workers(kafka, folder) as start:
        for model in MODELS:
            topic, ages = kafka.topic(4), []
            stream = ({"key": key, "value": value} for key, value in messages(RECORDS, KEYS))
            worker = start(topic, "--model", model, "--key", "k", "--checkpoint-interval", 1)
            worker.wait_for_log("starts at offset")
            with serving(folder / "log", "--topic", topic, "--brokers", kafka.address) as server:
                for sent in range(5000, RECORDS + 1, 5000):
                    kafka.send(topic, itertools.islice(stream, 5000))
                    wait_for(lambda sent=sent: sum(server.offsets()) == sent)
                    ages.append(min(p["age_seconds"] for p in server.request("GET", "/readyz").body["partitions"]))
            worker.stop()
            print(f"{model:5} median {np.median(ages):.2f} s, at most {max(ages):.2f} s; load {os.getloadavg()[0]:.1f}")


def merged(folder):
    """The log loss on flights.csv, which is spread over the partitions by aircraft."""
    file = ROOT.parent / "shared" / "streams" / "flights.csv"
    if not file.exists():
        return print(f"{file} is absent")
    losses = []
    with broker.running() as kafka:
        for partitions, more in (1, ()), (12, ()), (12, ("--merge-partitions",)):
            topic = kafka.topic(partitions)
            driftd("produce", file, "--brokers", kafka.address, "--topic", topic, "--key", "tailnum")
            options = ("--task", "classification", "--time", "time", "--label-delay", 200, *more)
            loss = consume_to_end(kafka, topic, *options)["metrics"]["all"]["log_loss"]
            print(f"{partitions:2} partition(s) {' '.join(more):18} log loss {loss:.5f}", flush=True)
            losses.append(loss)
    print(f"merged, it differs from one partition by {losses[-1] / losses[0] - 1:+.2%}; target: within 1%")


if __name__ == "__main__":

    async def nothing(request):
        await request.body()
        return Response(b'{"prediction":0}', media_type="application/json")

    signal.signal(signal.SIGTERM, lambda *_: None)  # uvicorn raises it again once it has stopped
    listener = listen("127.0.0.1", 0, "requests", "")
    print(f"serving at http://127.0.0.1:{listener.getsockname()[1]}, ready", flush=True)
    make_server(Starlette(routes=[Route("/predict", nothing, methods=["POST"])])).run([listener])
