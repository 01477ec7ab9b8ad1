"""`driftd serve FILE`, as a client sees it."""

import asyncio
import contextlib
import json
import os
import resource
import socket
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis_jsonschema import from_schema

from driftd.http.batching import Batcher
from driftd.runtime.answering import Answers
from driftd.testing import replay
from support import driftd, linear_records, wait_for
from support.servers import serving

RECORDS = [{**r, "t": 1767225600 + n, "id": n, "c": "uv"[n % 2]} for n, r in enumerate(linear_records(201, keys=3))]
OPTIONS = {"model": "ttmp", "key": "k", "time": "t", "id": "id", "label_delay": "5s"}
NEXT, TOKEN = RECORDS[200], "correct-horse"
AUTHORISED = {"Authorization": f"Bearer {TOKEN}"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("serve")
    replay(RECORDS[:200], state_dir=folder / "state", **OPTIONS)
    with serving(folder / "log", folder / "state", env={**os.environ, "DRIFTD_SERVE_TOKEN": TOKEN}) as server:
        yield server
    assert TOKEN not in server.log.read_text()


def test_it_answers_with_what_a_worker_would_write_and_says_how_old_it_is(server):
    expected = replay(RECORDS, **OPTIONS).predictions[-1]
    assert "interval" in expected
    for asked, answer in (NEXT, expected), ([NEXT] * 3, [expected] * 3), ([NEXT] * 99, [expected] * 99), ([], []):
        assert server.post(asked, **AUTHORISED).body == answer
    assert 0 < float(server.post(NEXT, **AUTHORISED).headers["Driftd-Model-Age"]) < 600
    assert server.request("GET", "/healthz").status == 200
    assert 0 < server.request("GET", "/readyz").body["partitions"][0]["age_seconds"] < 600
    metrics = server.request("GET", "/metrics").body
    assert 'driftd_serve_model_age_seconds{partition="0"}' in metrics
    assert 'driftd_serve_requests_total{status="200"} 0.0' not in metrics


def test_requests_that_share_a_call_get_their_own_answers(server):
    """They wait for their turn behind a long list."""
    questions = [{**NEXT, "a": n if n % 20 else "text", "id": n} for n in range(1, 41)]
    alone = [server.post(question, **AUTHORISED).body for question in questions]
    with ThreadPoolExecutor(11) as threads:
        bodies = [body for start in range(0, 40, 10) for body in ([NEXT] * 3000, *questions[start : start + 10])]
        replies = threads.map(lambda body: server.post(body, **AUTHORISED).body, bodies)
        assert [reply for reply in replies if isinstance(reply, dict)] == alone


def test_it_needs_the_token(server):
    for headers in {}, {"Authorization": "Bearer wrong"}, {"Authorization": TOKEN}, {"Authorization": "Bearer é"}:
        assert server.post(NEXT, **headers).status == 401
    assert server.request("GET", "/openapi.json").status == 401
    assert "is empty" in driftd("serve", "any", env={**os.environ, "DRIFTD_SERVE_TOKEN": ""}, status=2).stderr


@pytest.mark.parametrize(
    ("body", "status", "words", "index"),
    [
        (b"", 400, "not valid JSON", None),
        (b'{"k": "\xff"}', 400, "not valid JSON", None),
        (b"[" * 100_000, 400, "nested too deep", None),
        (b"7", 422, "must be a JSON object", None),
        ([NEXT, 7], 422, "record 1: it is not a JSON object", 1),
        ({**NEXT, "a": "text"}, 422, "field 'a': 'text' is not a number", None),
        ([NEXT] * 20 + [{**NEXT, "k": None, "y": None}], 422, "record 20: field 'k': the key is missing", 20),
        ([NEXT, {**NEXT, "t": "noon"}], 422, "field 't'", 1),
        ({**NEXT, "y": "text"}, 422, "field 'y'", None),
        ({"id": 1, "y": 2}, 422, "late label", None),
        ([{}] * 10_001, 413, "more than 10000 records", None),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_refusal_names_its_cause_and_place(server, body, status, words, index):
    reply = server.post(body, **AUTHORISED)
    assert (reply.status, reply.body.get("index")) == (status, index)
    assert words in reply.body["error"]


@pytest.mark.parametrize(
    "rest",
    [b"Content-Length: 999999999\r\n\r\n", b"Transfer-Encoding: chunked\r\n\r\n100001\r\n" + b" " * 0x100001 + b"\r\n"],
    ids=["announced", "chunked"],
)
def test_a_large_body_is_refused_before_it_has_all_come(server, rest):
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as client:
        client.sendall(f"POST /predict HTTP/1.1\r\nHost: here\r\nAuthorization: Bearer {TOKEN}\r\n".encode() + rest)
        assert client.recv(100).startswith(b"HTTP/1.1 413")


def test_requests_generated_from_the_description_get_the_answers_that_it_describes(server):
    check_generated_requests(server)


@pytest.mark.slow
@pytest.mark.parametrize(
    "more",
    [{"horizon": "10s", "explain": 2}, {"task": "classification", "label_default": 0, "label_timeout": "9s"}],
    ids=["forecasts", "classes"],
)
def test_generated_requests_neither_fail_nor_change_the_default_model(tmp_path, more):
    records = [{**r, "y": int(r["y"] > 10)} for r in RECORDS] if "task" in more else RECORDS
    options = {"key": "k", "time": "t", "id": "id", **more}
    replay(records[:200], state_dir=tmp_path / "state", **options)
    with serving(tmp_path / "log", tmp_path / "state") as server:
        check_generated_requests(server)
        assert server.predict(records[200]) == replay(records, **options).predictions[-1]


def check_generated_requests(server):
    description = server.request("GET", "/openapi.json", headers=AUTHORISED).body
    operation, statuses = description["paths"]["/predict"]["post"], set()

    def schema_of(part):
        return {**part["content"]["application/json"]["schema"], "components": description["components"]}

    described = from_schema(schema_of(operation["requestBody"]))
    records = from_schema(description["components"]["schemas"]["Record"])
    of_a_known_key = records.map(lambda record: {**record, "k": "k0", "t": NEXT["t"]})

    @settings(max_examples=60)
    @given(described | of_a_known_key | st.binary())
    def check(body):
        reply = server.post(body, **AUTHORISED)
        statuses.add(reply.status)
        assert reply.status < 500, json.dumps(reply.body)
        jsonschema.validate(reply.body, schema_of(operation["responses"][str(reply.status)]))

    check()
    assert statuses == {200, 400, 422}
    for path in set(description["paths"]) - {"/predict"}:
        assert server.request("GET", path).status == 200


def test_a_record_whose_features_are_all_misspelt_is_refused(server):
    reply = server.post({"k": "k0", "t": NEXT["t"], "A": 1, "B": 2}, **AUTHORISED)
    assert reply.status == 422
    assert "'A', 'B'" in reply.body["error"]
    assert server.post({"k": "k0", "t": NEXT["t"], "a": 1, "B": 2}, **AUTHORISED).status == 200


def test_a_short_request_does_not_wait_for_a_long_list():
    class Recorder:
        def answer(self, records):
            order.extend(records)
            return Answers([b""] * len(records), [None] * len(records))

    async def both(batcher):
        await asyncio.gather(batcher.answer(["long"] * 10_000), batcher.answer(["short"]))

    order = []
    asyncio.run(both(Batcher(Recorder())))
    assert order.index("short") < 100


def test_the_probes_answer_while_the_server_is_busy_and_a_metric_says_why(server):
    head = f"POST /predict HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer {TOKEN}\r\nContent-Length: 9\r\n\r\n{{"
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with contextlib.ExitStack() as stack:
        for _ in range(1030):
            stack.enter_context(socket.create_connection(("127.0.0.1", server.port))).sendall(head.encode())
        assert server.request("GET", "/healthz").status == server.request("GET", "/readyz").status == 200
        wait_for(lambda: "driftd_serve_overloads_total 6.0" in server.request("GET", "/metrics").body, 20)
    wait_for(lambda: server.post(NEXT, **AUTHORISED).status == 200)
