"""`driftd.replay`: a backtest on a DataFrame."""

import html
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import narwhals as nw

from driftd.contracts.formats import Record
from driftd.monitoring.history import History
from driftd.pipeline.latest import forecast_rows, latest_forecasts
from driftd.records.values import flatten
from driftd.streams.in_memory import Replayed, run


def records_of(frame: Any) -> list[Record]:
    """An index of pandas counts as a field if it has a name, or holds times."""
    index = getattr(frame, "index", None)
    if index is not None and (any(getattr(index, "names", ())) or "datetime" in str(getattr(index, "dtype", ""))):
        frame = frame.reset_index()
    table = nw.from_native(frame, eager_only=True)
    columns = {str(name): _cells(table.get_column(name)) for name in table.columns}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _cells(column: Any) -> list[Any]:
    cells = zip(column.to_list(), column.is_null().to_list(), strict=True)
    return [
        None if is_null else cell.to_pydatetime(warn=False) if hasattr(cell, "to_pydatetime") else cell
        for cell, is_null in cells
    ]


def is_frame(source: object) -> bool:
    return bool(nw.dependencies.is_into_dataframe(source))


class Backtest:
    """What `replay` gives. Each table is a frame of the kind that went in. In a notebook, it shows the report."""

    def __init__(self, backend: Any, result: Replayed, latest: dict[str, Any], report: str) -> None:
        self._backend, self._result, self._latest, self.report = backend, result, latest, report

    @cached_property
    def predictions(self) -> Any:
        """A row for each line of output. Nested fields have dotted names, such as ``quantiles.0.9``."""
        return self._frame(map(flatten, self._result.predictions))

    @cached_property
    def forecasts(self) -> Any:
        """Each key's latest, with a row for each horizon."""
        return self._frame(forecast_rows(self._latest))

    @cached_property
    def incidents(self) -> Any:
        """Each message that opens or closes one."""
        return self._frame(alert for alert in self._result.alerts if alert["kind"] == "anomaly")

    @cached_property
    def summary(self) -> Any:
        """A row for each number of ``--json``."""
        numbers = flatten(
            {name: own for name, own in self._result.summary.items() if name not in ("incidents", "feature_drift")}
        )
        return self._frame(
            {"figure": name, "value": float(n)} for name, n in numbers.items() if isinstance(n, int | float)
        )

    def _frame(self, rows: Iterator[Mapping[str, Any]]) -> Any:
        found = list(rows)
        names = dict.fromkeys(name for row in found for name in row)
        return nw.from_dict(
            {name: _typed([row.get(name) for row in found]) for name in names}, backend=self._backend
        ).to_native()

    def _repr_html_(self) -> str:
        style = "width:100%;height:48rem;border:0"
        return f'<iframe sandbox="allow-scripts" srcdoc="{html.escape(self.report)}" style="{style}"></iframe>'


def _typed(cells: list[Any]) -> list[Any]:
    """A column with fractions holds only floats, since some libraries refuse a mix."""
    if not any(isinstance(cell, float) for cell in cells):
        return cells
    return [float(cell) if isinstance(cell, int) else cell for cell in cells]


def replay(frame: Any, *, sort: bool = False, **options: Any) -> Backtest:
    """Do what ``driftd replay`` does, on a frame of pandas, Polars or Arrow. It takes every model option."""
    from driftd.monitoring.report import render

    history = History(None)
    with run(records_of(frame), options, sort=sort, history=history) as (result, worker):
        latest: dict[str, Any] = {}
        for number, held in worker.owned.items() if worker.config.settings.horizon else ():
            latest |= latest_forecasts(held.partition, held.key_names(worker.store, number))
        partitions = [held.partition for held in worker.owned.values()]
        report = render("a frame", worker.config.settings, result.summary, history, partitions)
    return Backtest(nw.get_native_namespace(nw.from_native(frame, eager_only=True)), result, latest, report)
