import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from driftd.cli.console import print_json, print_table
from driftd.cli.options import PATH, json_option, plugin_option
from driftd.errors import DriftdError

if TYPE_CHECKING:
    from driftd.registry import Offer

log = logging.getLogger("driftd")


@click.group()
def plugins() -> None:
    """List, scaffold and check plugins."""


@plugins.command("list")
@json_option
@plugin_option
def list_(as_json: bool, plugin: tuple[str, ...]) -> None:
    """Show every plugin, with its options and their defaults."""
    from driftd.registry import Registry

    registry = Registry(plugin)
    for problem in registry.problems:
        log.warning("%s", problem)
    listed = list(map(_described, registry.offers))
    if as_json:
        return print_json(listed)
    speeds = {True: "compiled", False: "interpreted", None: ""}
    rows = (
        [
            p["kind"],
            p["name"],
            f"{p['package']} {p['version']}",
            speeds[p["compiled"]],
            " ".join(f"{o}={'(required)' if v is None else v}" for o, v in p["options"].items()),
        ]
        for p in sorted(listed, key=lambda p: p["kind"])
    )
    print_table(["kind", "name", "package", "runs", "options"], rows, left=5)


def _described(offer: "Offer") -> dict[str, Any]:
    from driftd.contracts.options import option_defaults

    is_class = isinstance(offer.plugin, type)
    options = option_defaults(offer.plugin) if is_class else {}
    return {
        **{name: getattr(offer, name) for name in ("kind", "name", "package", "version")},
        "summary": (offer.plugin.__doc__ or "").strip().partition("\n")[0],
        "options": {name: "inf" if value == float("inf") else value for name, value in options.items()},
        "compiled": offer.plugin.is_compilable() if is_class and offer.plugin.methods else None,
    }


@plugins.command()
@click.argument(
    "kind",
    type=click.Choice(
        ["drift-family", "step-rule", "weighter", "evaluator", "feature-map", "predictor", "forecaster", "stage"]
    ),
)
@click.argument("name")
@click.option("--directory", type=PATH, help="Where to write it.  [default: ./driftd-NAME]")
def new(kind: str, name: str, directory: Path | None) -> None:
    """Write an installable package with a working plugin and its test."""
    from driftd.testing._scaffold import scaffold

    source = scaffold(kind, name, directory or Path(f"driftd-{name}"))
    print(f"Wrote {source}. Next:\n\n  pip install -e {source.parent.absolute()}\n  driftd plugins check {name}")


@plugins.command()
@click.argument("names", metavar="[NAME]...", nargs=-1)
@plugin_option
def check(names: tuple[str, ...], plugin: tuple[str, ...]) -> None:
    """Run the conformance kit on these plugins; by default on those of --plugin, or on all."""
    from driftd.registry import Registry
    from driftd.testing._conformance import failures, subjects

    registry = Registry(plugin)
    problems = 0 if names or plugin else len(registry.problems)
    for problem in registry.problems:
        log.warning("%s", problem)
    chosen = names or [f"{o.package}/{o.name}" for o in registry.offers if o.package in plugin or not plugin]
    for offer, spelling in subjects(registry, chosen):
        found = failures(offer, spelling, plugin)
        problems += bool(found)
        print(
            f"{'FAIL' if found else 'ok  '} {offer.kind} {offer.name}",
            *(f"     {failure}" for failure in found),
            sep="\n",
            flush=True,
        )
    if problems:
        raise DriftdError(f"{problems} of the plugins failed")
