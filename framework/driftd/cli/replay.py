import contextlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from driftd.cli.console import configure_logging, plain, print_summary
from driftd.cli.options import (
    COUNT,
    PATH,
    json_option,
    log_option,
    model_options,
    option,
    property_options,
    settings_from,
)
from driftd.cli.sections import SectionedCommand
from driftd.errors import DriftdError, UsageError

if TYPE_CHECKING:
    from driftd.streams.files import File


@click.command(cls=SectionedCommand)
@click.argument("path", metavar="FILE|-")
@option("--predictions", "Write predictions here; - is standard output.", "OUT.jsonl", type=PATH)
@option("--report", "Write a page of charts here.", "OUT.html", type=PATH)
@option("--state-dir", "Keep state in this folder, and resume from it.", "DIR", type=PATH)
@option("--labels-topic", "The topic of a recording that holds the labels.", "L")
@option("--watch-key", "The key that the report follows.  [default: the first]", "KEY", multiple=True)
@option("--sort", "Put the records in order of --time first.", is_flag=True)
@option("--partitions", "Split the file as Kafka would, into so many partitions.", "N", type=COUNT)
@json_option
@log_option
@property_options
@model_options
def replay(
    path: str,
    predictions: Path | None,
    report: Path | None,
    state_dir: Path | None,
    labels_topic: str | None,
    watch_key: tuple[str, ...],
    sort: bool,
    partitions: int | None,
    as_json: bool,
    log_format: str,
    properties: Path | None,
    pairs: tuple[str, ...],
    **options: Any,
) -> None:
    """Learn from a file or a recording, and say how well it went.

    \b
    driftd replay sales.csv --time date --target units --report report.html
    driftd replay payments.csv --task classification --target fraud --predictions scores.jsonl
    """
    from driftd.kafka.properties import read_properties, split_properties
    from driftd.monitoring.history import History
    from driftd.pipeline.challengers import with_challengers
    from driftd.streams import replay as replaying
    from driftd.streams.files import open_file
    from driftd.streams.sources import RecordSource
    from driftd.streams.split import SplitSource

    configure_logging(log_format)
    config = with_challengers(settings_from(options))
    _check_outputs(path, predictions, report)
    registry_properties = split_properties(read_properties(properties, pairs))[1]
    history = History(watch_key[0] if watch_key else None) if report else None
    with contextlib.ExitStack() as stack:
        file = stack.enter_context(open_file(path))
        worker = stack.enter_context(replaying.open_worker(config, state_dir))
        source = replaying.open_source(worker, file, labels_topic, registry_properties, state_dir is not None, sort)
        if partitions:
            if state_dir or config.settings.merges_partitions or not isinstance(source, RecordSource):
                raise UsageError("--partitions splits a file of records, and goes with neither --state-dir nor --every")
            source = SplitSource(worker, source, partitions)
        sink = stack.enter_context(contextlib.closing(replaying.Predictions(predictions))) if predictions else None
        progress = stack.enter_context(_progress(file))
        replaying.replay(worker, source, sink, durable=state_dir is not None, history=history, after_batch=progress)
        summary, learned = worker.summary(), [held.partition for held in worker.owned.values()]
    if report and history:
        from driftd.monitoring.report import render

        if watch_key and watch_key[0] not in history.keys.numbers:
            config.notices.say(f"no key called {watch_key[0]!r} has been scored; see --watch-key")
        try:
            report.write_text(render(Path(file.name).name, config.settings, summary, history, learned), "utf-8")
        except OSError as error:
            raise DriftdError(f"cannot write {report}: {error.strerror}") from None
    if str(predictions) != "-":
        print_summary(summary, as_json)


def _check_outputs(path: str, *outputs: Path | None) -> None:
    seen = {Path(path).resolve()} if path != "-" else set()
    for output in filter(None, outputs):
        if output.resolve() in seen:
            raise UsageError(f"{output} would be overwritten: it is the input, or another output")
        if output.is_dir():
            raise DriftdError(f"cannot write {output}: it is a folder")
        if not output.parent.is_dir():
            raise DriftdError(f"cannot write {output}: there is no folder {output.parent}")
        seen.add(output.resolve())


@contextlib.contextmanager
def _progress(file: "File") -> Iterator[Callable[[], None]]:
    if not sys.stderr.isatty():
        yield lambda: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(plain(file.name)), total=file.size)
        yield lambda: bar.update(task, completed=file.position)
