"""Files as people save them give the clean file's result, or a message that names the cause."""

import csv
import gzip
import io
import json

import pyarrow.csv
import pyarrow.parquet
import pytest

from driftd import DriftdError
from driftd.testing import replay
from support import ROOT, driftd, linear_records, write_lines

RECORDS = [
    {
        "t": f"2024-03-{1 + n // 24:02}T{n % 24:02}:00:00",
        "kind": "xy"[n % 2],
        **{k: round(v, 4) for k, v in r.items()},
    }
    for n, r in enumerate(linear_records(300))
]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)


def table(cell=str, **dialect):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n", **dialect).writerows(
        [list(RECORDS[0]), *([cell(v) for v in r.values()] for r in RECORDS)]
    )
    return text.getvalue()


def commas(value):
    return str(value).replace(".", ",")


CSV = table()
SAME = {
    "clean.csv": CSV,
    "no-suffix": CSV,
    "bom.csv": "\ufeff" + CSV,
    "crlf.csv": CSV.replace("\n", "\r\n"),
    "cr.csv": CSV.replace("\n", "\r"),
    "no-last-newline.csv": CSV.strip(),
    "tabs.tsv": table(delimiter="\t"),
    "pipes.txt": table(delimiter="|"),
    "semicolons.csv": table(commas, delimiter=";"),
    "quoted-commas.csv": table(commas),
    "sep-line.csv": "sep=;\n" + table(delimiter=";"),
    "quoted.CSV": table(quoting=csv.QUOTE_ALL),
    "spaces.csv": CSV.replace(",", " , "),
    "blank-rows.csv": "\n" + CSV.replace("\n", "\n\n,,,,\n", 5),
    "trailing-columns.csv": CSV.replace("\n", ",,\n"),
    "title.csv": "Readings, March\n\n" + CSV,
    "padded-title.csv": "Readings,,,,\n,,,,\n" + CSV,
    "upper.csv": CSV.upper(),
    "index.csv": "".join(f"{n - 1 if n else ''},{line}\n" for n, line in enumerate(CSV.splitlines())),
    "dates.csv": CSV.replace("2024-03-", "2024/03/").replace("T", " "),
    "clean.jsonl": LINES,
    "lines": LINES,
    "bom.jsonl": "\ufeff" + LINES,
    "crlf.jsonl": LINES.replace("\n", "\r\n\r\n"),
    "cr.ndjson": LINES.replace("\n", "\r"),
    "upper.jsonl": LINES.upper(),
    "sorted.jsonl": "\n".join(json.dumps(record, sort_keys=True) for record in RECORDS),
}
REFUSED = {
    "ambiguous.csv": ("a;y\n1,234;5\n2,500;6\n", "csv:decimal=comma"),
    "no-header.csv": ("1,2\n3,4\n", "holds no names"),
    "twice.csv": ("a,a,y\n1,2,3\n", "names 'a' 2 times"),
    "quote.csv": ('t,a,y\n1,"2,3\n4,5,6\n', "line 2: a quote is never closed"),
    "latin.csv": ("größe,y\n1,2\n".encode("cp1252"), "csv:encoding=cp1252"),
    "wide.csv": (CSV.encode("utf-16"), "csv:encoding=utf-16"),
    "percent.csv": ("t,a,y\n1,12%,3\n", "field 'a': '12%' is not a number"),
    "array.json": (json.dumps(RECORDS, indent=1), "one object a line"),
    "cut.jsonl.gz": (gzip.compress(LINES.encode())[:-20], "ended before"),
    "not.parquet": ("text", "Parquet"),
    "cut.rec": ((ROOT / "tests/samples/recording-v1.rec").read_bytes()[:40], "cut short"),
}


def run(tmp_path, name, content, **options):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    result = replay(tmp_path / name, time="t", **options)
    return [line["prediction"] for line in result.predictions], result.rejected


@pytest.fixture(scope="module")
def clean():
    return [line["prediction"] for line in replay(RECORDS, time="t").predictions], []


@pytest.mark.parametrize("name", SAME)
def test_ordinary_spellings(tmp_path, clean, name):
    assert run(tmp_path, name, SAME[name]) == clean


def test_gzip_parquet_and_other_encodings(tmp_path, clean):
    assert run(tmp_path, "a.csv.gz", gzip.compress(CSV.encode())) == clean
    assert run(tmp_path, "a.csv", CSV.encode("utf-16"), format="csv:encoding=utf-16") == clean
    pyarrow.parquet.write_table(pyarrow.csv.read_csv(io.BytesIO(CSV.encode())), tmp_path / "typed", row_group_size=70)
    assert run(tmp_path, "a.parquet", (tmp_path / "typed").read_bytes()) == clean


@pytest.mark.parametrize("text", [CSV, LINES], ids=["csv", "json"])
def test_standard_input_to_standard_output(clean, text):
    lines = driftd("replay", "-", "--time", "t", "--predictions", "-", input=text).stdout.splitlines()
    assert [json.loads(line)["prediction"] for line in lines] == clean[0]


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_read_says_why(tmp_path, name):
    content, cause = REFUSED[name]
    with pytest.raises(DriftdError) as raised:
        run(tmp_path, name, content)
    assert cause in str(raised.value)
    assert name in str(raised.value)


def test_bad_lines_are_rejected_by_number_and_the_rest_goes_on(tmp_path, clean):
    first, rest = LINES.encode().split(b"\n", 1)
    found, rejected = run(tmp_path, "a.jsonl", first + b'\n{"a":\n\n[1]\n{"kind": "\xff"}\n' + rest)
    assert found == clean[0]
    assert [reason.split(", ")[1].split(":")[0] for reason in rejected] == ["line 2", "line 4", "line 5"]
    header, rest = CSV.split("\n", 1)
    found, (rejection,) = run(tmp_path, "a.csv", f"{header}\n1,2\n{rest}")
    assert found == clean[0]
    assert "line 2: it has 2 cells, but the header has 5" in rejection


def test_rejections_are_rate_limited_and_nearly_all_stops_the_run():
    run = driftd("replay", "-", "--json", input=LINES + "oops\n" * 100)
    assert (json.loads(run.stdout)["rejected"], run.stderr.count("rejected standard input, line")) == (
        100,
        10,
    )
    assert "were rejected" in driftd("replay", "-", input=LINES[:200] + "oops\n" * 3000, status=1).stderr


def test_python_style_nan_is_missing(tmp_path):
    assert run(tmp_path, "a.jsonl", '{"t": 1, "a": NaN, "y": 2}\n{"t": 2, "a": 1, "y": NaN}\n') == (
        [None, 2],
        [],
    )


@pytest.mark.parametrize(
    "cells", ['"1,234.5"\n2;−2.25', "1'234.5\n2;-2.25", "1\u00a0234,5\n2;-2,25", "1.234,5\n2;−2,25"]
)
def test_thousands_separators_and_the_typographic_minus(tmp_path, cells):
    found = run(tmp_path, "a.csv", f"t;y\n1;{cells}\n3;0\n", model="gd", step="ideal:alpha=1", raw=True)
    assert found == ([None, 1234.5, -2.25], [])


@pytest.mark.parametrize("odd", [2.0, 2, True, None, "2", 2**53 + 1, 10**400, [1.5], {"a": 1.5}])
@pytest.mark.parametrize("role", ["key", "id", "time", "categorical", "features"])
def test_one_odd_value_among_floats_is_read_as_it_would_be_alone(tmp_path, role, odd):
    records = [{"f": n % 7 + 0.5, "a": n / 3, "y": n / 7} for n in range(40)]
    records[30]["f"] = odd
    file, options = write_lines(tmp_path / "a.jsonl", records), {role: "f", "model": "gd", "state_dir": tmp_path / "s"}
    replay(records[:20], **options)  # columns are read at once only when their fields are known
    together = replay(file, **options)
    alone = replay(records, **options | {"state_dir": None}, batch_size=1)
    assert json.dumps(together.predictions) == json.dumps(alone.predictions[20:])
    assert together.summary["rejected"] == alone.summary["rejected"]
