"""Files as people save them give the clean file's result, or a message that names the cause."""

import csv
import gzip
import io
import json
import zipfile
from datetime import datetime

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


def zipped(**members):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return packed.getvalue()


CSV = table()
BODY = CSV.split("\n", 1)[1]
NUMBERED = "".join(f"{n},{line}\n" for n, line in enumerate(BODY.splitlines(), 1))
ARFF = """% readings
@RELATION r
@attribute t date "yyyy-MM-dd'T'HH:mm:ss"
@attribute 'kind' {x, 'y'}
@ATTRIBUTE\ta\tNUMERIC % a remark
@attribute b real
@attribute y real

@data
"""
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
    "r.csv": '"t","kind","a","b","y"\n' + NUMBERED,
    "r.txt": ("t,kind,a,b,y\n" + NUMBERED).replace(",", " "),
    "r-with-title.csv": "Readings\nt,kind,a,b,y\n" + NUMBERED,
    "short-title.csv": "one,word,too,few\n" + CSV,
    "trailing-commas.csv": "t,kind,a,b,y\n" + BODY.replace("\n", ",\n"),
    "stacked.csv": "Field,kind,a,b,y\nSite,S,S,S,S\nt,,,,\n" + BODY,
    "stacked-by-site.csv": "Site,S,S,S,S\nField,kind,a,b,y\nt,,,,\n" + BODY,
    "stacked-no-index-name.csv": ",t,kind,a,b,y\n,s,-,m,m,kg\n" + NUMBERED,
    "aligned.txt": "".join("".join(f"{cell:>21}" for cell in line.split(",")) + " \n" for line in CSV.splitlines()),
    "numpy.dat": "# " + CSV.replace(",", " "),
    "tabs-and-spaces.txt": CSV.replace(",", " \t", 700).replace(",", " "),
    "spaces-and-commas.txt": table(commas, delimiter=" "),
    "a.zip": zipped(**{"data/": "", "data/a.csv": CSV, "__MACOSX/data/._a.csv": "?"}),
    "arff.zip": zipped(**{"a.ARFF": ARFF + BODY}),
    "a.arff": ARFF + BODY,
    "moa.arff": ARFF + BODY.replace("\n", ",\r\n"),
    "quoted.arff": ARFF + BODY.replace(",x,", ", 'x' ,").replace("\n", ", {2} % weighted\n"),
    "sparse.arff": ARFF
    + "".join(
        "{" + ", ".join(f"{n} {cell}" for n, cell in enumerate(line.split(",")) if cell != "x") + "}\n"
        for line in BODY.splitlines()
    ),
    "twice.jsonl": "".join(json.dumps(line) + "\n" for line in LINES.splitlines()),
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
    "array.json": (json.dumps(RECORDS, indent=1)[:-9], "begins like one JSON array"),
    "cut.jsonl.gz": (gzip.compress(LINES.encode())[:-20], "ended before"),
    "two.zip": (zipped(a=CSV, b=CSV), "holds 'a', 'b'"),
    "book.xlsx": (zipped(**{"[Content_Types].xml": "", "xl/workbook.xml": ""}), "save it as CSV"),
    "cut.zip": (zipped(a=CSV)[:-30], "not a zip file"),
    "many.csv": (",".join(f"c{n}" for n in range(10_001)), "more than 10000 fields"),
    "long.csv": ("t,y\n" + "1" * (9 << 20), "line 2 is longer than"),
    "many.libsvm": ("".join(f"1 {n}:1\n" for n in range(10_001)), "more than 10000 fields"),
    "not.arff": (CSV, "line 1: the header of an ARFF file"),
    "nested.arff": ("@attribute bag relational\n", "line 1: attributes of the type 'relational'"),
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


def test_names_for_a_file_without_a_header_or_in_place_of_one(tmp_path, clean):
    assert run(tmp_path, "a.txt", BODY.replace(",", "  "), format="csv:names=t kind a b y") == clean
    assert run(tmp_path, "a.csv", "T,K,A,B,C\n" + BODY, format="csv:names=t kind a b y,header=1") == clean


def test_stacked_names_are_joined_if_no_level_tells_the_columns_apart(tmp_path):
    text = "Price,Close,Close,Open\nTicker,A,B,A\nt,,,\n1,5,6,7\n2,8,9,10\n"
    assert run(tmp_path, "a.csv", text, target="Close.B", model="gd") == ([None, 6], [])


def test_first_rows_that_are_mostly_missing_are_no_header(tmp_path):
    assert run(tmp_path, "a.csv", "t,a,y\n1,NA,NA\n2,,\n3,1,5\n4,1,5\n", model="gd") == ([None, None, None, 5], [])


def test_an_index_that_libsvm_leaves_out_is_0(tmp_path):
    records = [{"1": r["a"] * (n % 3 == 2), "2": r["b"], "y": r["y"]} for n, r in enumerate(RECORDS)]
    lines = (f"{r['y']:+} qid:1 " + " ".join(f"{i}:{r[i]}" for i in "12" if r[i]) + " # a remark\n" for r in records)
    (tmp_path / "a").write_text("".join(lines) + "1 2:3:4\n")
    found = replay(tmp_path / "a", format="libsvm", model="ttmp")
    assert found.predictions == replay(records, model="ttmp").predictions
    assert found.rejected == [f"{tmp_path / 'a'}, line 301: the value of '2:3:4' is not a number"]


def test_parquet_maps_durations_and_nanoseconds(tmp_path):
    seconds = [int((datetime.fromisoformat(r["t"]) - datetime(1970, 1, 1)).total_seconds()) for r in RECORDS]
    columns = {
        "t": pyarrow.array([10**9 * s + 7 for s in seconds], pyarrow.timestamp("ns")),
        "m": pyarrow.array([[("a", r["a"])] for r in RECORDS], pyarrow.map_(pyarrow.string(), pyarrow.float64())),
        "wait": pyarrow.array([10**9 * (n % 9) + 1 for n in range(300)], pyarrow.duration("ns")),
        "laps": pyarrow.array([[10**9 * (n % 5) + 1] for n in range(300)], pyarrow.list_(pyarrow.duration("ns"))),
        "y": [r["y"] for r in RECORDS],
    }
    pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / "a.parquet")
    plain = [{"t": r["t"], "m.a": r["a"], "wait": n % 9, "laps.0": n % 5, "y": r["y"]} for n, r in enumerate(RECORDS)]
    options = {"time": "t", "model": "ttmp", "features": "m.a,wait,laps"}
    assert replay(tmp_path / "a.parquet", **options).predictions == replay(plain, **options).predictions


@pytest.mark.parametrize(
    ("name", "text"), [("a.jsonl", ""), ("a.csv", "\n \n"), ("a.csv", "a,y\n"), ("a.arff", ARFF), ("a.svm", "")]
)
def test_an_empty_file_says_so(tmp_path, caplog, name, text):
    assert run(tmp_path, name, text, model="gd") == ([], [])
    assert f"{name} has no records" in caplog.text
