"""Logs on standard error, results on standard output, and signals."""

import contextlib
import json
import logging
import re
import signal
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from driftd.pipeline.drift_words import told

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def plain(text: str) -> str:
    """Escape control characters, so that a user's text can neither break a line nor steer the terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


class _Handler(logging.Handler):
    """Looks up standard error for each line, so that a progress bar can take it over."""

    def __init__(self, style: str, timestamps: bool) -> None:
        super().__init__()
        self._style, self._timestamps = style, timestamps

    def emit(self, record: logging.LogRecord) -> None:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        level, message = record.levelname.lower(), record.getMessage()
        if self._style == "json":
            line = json.dumps({"time": time, "level": level, "message": message})
        else:
            stamp = f"{time} " if self._timestamps else ""
            severity = "" if level == "info" else f"{level}: "
            line = stamp + severity + plain(message)
        sys.stderr.write(line + "\n")


def configure_logging(style: str, timestamps: bool = False, level: int = logging.INFO) -> None:
    log = logging.getLogger("driftd")
    log.handlers, log.propagate = [_Handler(style, timestamps)], False
    log.setLevel(level)


@contextlib.contextmanager
def stop_signal() -> Iterator[Callable[[], bool]]:
    """Yields whether SIGTERM or Ctrl-C has come. A second one stops the process at once."""
    received = []

    def note(number: int, frame: object) -> None:
        received.append(number)
        signal.signal(number, signal.SIG_DFL)

    before = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield lambda: bool(received)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def figure(value: float | None) -> str:
    if value is None:
        return "–"
    return f"{value:.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:.5g}"


def print_json(value: object) -> None:
    print(json.dumps(value))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], left: int = 1) -> None:
    """The first ``left`` columns are words, and the others numbers."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for index, name in enumerate(header):
        table.add_column(Text(plain(name)), justify="left" if index < left else "right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(plain(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 200).print(table)


def print_summary(summary: dict[str, Any], as_json: bool) -> None:
    if as_json:
        return print_json(summary)
    always = ("records", "learned", "rejected")
    counts = {name: count for name, count in summary.items() if isinstance(count, int) and name != "predicted"}
    counts["alarms"] = sum(summary["alarms"].values())
    shown = (f"{count:,} {name.replace('_', ' ')}" for name, count in counts.items() if count or name in always)
    print(", ".join(shown), end="\n\n")
    if drifts := summary["feature_drift"][-10:]:
        print(*(plain(f"at position {drift['position']:,}, {told(drift)}") for drift in drifts), sep="\n", end="\n\n")
    if incidents := summary.get("incidents", [])[-20:]:
        print(*(plain(f"incident at {found['time']}: {found['why']}") for found in incidents), sep="\n", end="\n\n")
    spans = summary["metrics"]  # all, window and fading
    print_table(["", *spans], ([name, *(figure(span[name]) for span in spans.values())] for name in spans["all"]))
    if forecasts := summary.get("forecasts"):
        print()
        names = [name for name in forecasts[0] if name not in ("horizon", "count")]
        print_table(
            ["horizon", *names], ([found["horizon"], *(figure(found.get(n)) for n in names)] for found in forecasts)
        )
    if challengers := summary.get("challengers"):
        print()
        columns = ("labels", "loss", "main_loss", "gain", "margin")
        lines = ([name, own["verdict"], *(figure(own[c]) for c in columns)] for name, own in challengers.items())
        print_table(["challenger", "verdict", *columns], lines, left=2)
    if validation := summary.get("validation"):
        print()
        rows = ([name, *map(figure, found.values())] for name, found in validation["metrics"].items())
        print_table([validation["kind"], "mean", "spread"], rows)
