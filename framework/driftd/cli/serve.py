import contextlib
import os
from pathlib import Path
from typing import Any

import click

from driftd.cli.console import configure_logging, stop_signal
from driftd.cli.options import (
    COUNT,
    PATH,
    config_option,
    connect,
    kafka_options,
    log_option,
    option,
    pickle_option,
    plugin_option,
    settings_from,
)
from driftd.cli.sections import SectionedCommand
from driftd.errors import UsageError

_TOKEN = "DRIFTD_SERVE_TOKEN"


@click.command(cls=SectionedCommand, epilog=f"If {_TOKEN} is set, a request must bring it as a bearer token.")
@click.argument("path", metavar="[FILE]", type=PATH, required=False)
@option("--group", "Follow this group's changelog.", "G")
@option("--topic", "Follow the changelog of this topic's default group.", "T")
@option("--host", "[default: 127.0.0.1]", "HOST", default="127.0.0.1")
@click.option(
    "--port",
    metavar="PORT",
    type=click.IntRange(0, 65535),
    default=8080,
    envvar="DRIFTD_SERVE_PORT",  # Kubernetes sets DRIFTD_PORT for a service called driftd
    help="0 takes any free port.  [default: 8080]",
)
@option("--max-body", "A larger request is refused.  [default: 1048576]", "BYTES", type=COUNT, default=1 << 20)
@option("--max-keys", "Most keys in memory.  [default: 50000]", "N", type=COUNT)
@plugin_option
@pickle_option
@log_option
@config_option
@kafka_options
def serve(
    path: Path | None,
    group: str | None,
    topic: str | None,
    host: str,
    port: int,
    max_body: int,
    log_format: str,
    brokers: str | None,
    properties: Path | None,
    pairs: tuple[str, ...],
    **options: Any,
) -> None:
    """Answer POST /predict from a snapshot, or from the latest checkpoints of a running group."""
    from driftd.http import server
    from driftd.http.app import make_app
    from driftd.http.listening import listen
    from driftd.kafka.changelog import default_group
    from driftd.kafka.follower import Follower
    from driftd.runtime.answering import Answerer
    from driftd.state import snapshot

    configure_logging(log_format, timestamps=True)
    if not (path or group or topic):
        raise UsageError("give a snapshot, or the --group or --topic of a consumer")
    if (token := os.environ.get(_TOKEN)) is not None and not (token := token.strip()):
        raise UsageError(f"{_TOKEN} is empty; give it a token, or unset it to let everyone ask")
    answerer = Answerer(settings_from(options))
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(listen(host, port, "serve", "--host or --port"))
        app = make_app(answerer, host, token, max_body)
        checkpoints: server.Checkpoints
        if path:
            saved = stack.enter_context(snapshot.opened(path))
            checkpoints = lambda stop: [saved]  # noqa: E731
        else:
            follower = Follower(connect(brokers, properties, pairs), group or default_group(str(topic)))
            checkpoints = stack.enter_context(contextlib.closing(follower)).checkpoints
        with stop_signal():  # uvicorn raises the signal again once it has stopped
            server.serve(app, listener, answerer, checkpoints)
