import click

from driftd.cli.console import configure_logging

_JOBS = (
    {"task": "regression", "horizon": "1h", "anomalies": True},
    {"task": "regression", "key": "key"},
    {"task": "classification"},
    {"task": "regression", "model": "ttmp"},
    {"task": "classification", "model": "ttmp"},
)


@click.command("compile")
def compile() -> None:
    """Fill the cache of machine code, so that the first start is quick."""
    from driftd.streams.in_memory import run

    configure_logging("text")
    for job in _JOBS:
        with run([{"key": 1, "time": 0, "y": 1}], {"time": "time", **job}):
            pass
