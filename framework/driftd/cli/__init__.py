"""The command line. Commands import the library only when they run, so that --help is quick."""

import difflib
import functools
import gc
import importlib.metadata
import logging
import sys

import click

from driftd.cli.console import configure_logging
from driftd.errors import DriftdError, UsageError

_COMMANDS = (
    *("compile", "consume", "demo", "forecast", "inspect", "plugins", "produce"),
    *("record", "replay", "restore", "save", "serve", "simulate"),
)


class _Commands(click.Group):
    """Our own commands, and those that packages offer in the entry-point group ``driftd.commands``."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({*_COMMANDS, *_offered().names})

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        command: click.Command | None = None
        if name in _COMMANDS:
            command = getattr(importlib.import_module(f"driftd.cli.{name}"), name)
        elif name in _offered().names:
            command = _offered()[name].load()
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if not ctx.resilient_parsing and not self.get_command(ctx, args[0]):
            for close in difflib.get_close_matches(args[0].lower(), self.list_commands(ctx), 1):
                ctx.fail(f"No such command {args[0]!r}. Did you mean {close!r}?")
        return super().resolve_command(ctx, args)


@functools.cache
def _offered() -> importlib.metadata.EntryPoints:
    return importlib.metadata.entry_points(group="driftd.commands")


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="driftd")
def driftd() -> None:
    """Learn online from Kafka, and anticipate concept drift. Start with `driftd demo`."""


def main() -> None:
    """Exit status: 0 done, 1 failed, 2 wrong usage."""
    configure_logging("text")
    gc.set_threshold(50_000, 20, 100)  # a batch makes thousands of short-lived objects, and no cycles
    log = logging.getLogger("driftd")
    try:
        status = driftd.main(prog_name="driftd", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        status = error.exit_code
    except click.ClickException as error:
        log.error("%s", error.format_message())
        status = error.exit_code
    except DriftdError as error:
        log.error("%s", error)
        status = 2 if isinstance(error, UsageError) else 1
    except click.Abort:
        log.error("interrupted")
        status = 1
    gc.freeze()  # spares the exit a walk over all that numba has built
    sys.exit(status)
