"""Renders a page, with its scripts inside and a policy that lets nothing else run or be fetched."""

import base64
import functools
import hashlib
import importlib.metadata
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from driftd.monitoring.wording import number


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("driftd.monitoring"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["number"] = number
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment


@functools.cache
def _script(name: str) -> tuple[Markup, str]:
    """Its text, and the digest by which the policy admits it."""
    if name == "plotly":
        file = importlib.metadata.distribution("plotly").locate_file("plotly/package_data/plotly.min.js")
        text = Path(str(file)).read_text("utf-8")
    else:
        text = _environment().get_template(f"{name}.js").render()
    return Markup(text), f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def render_page(template: str, scripts: tuple[str, ...], values: Mapping[str, Any]) -> str:
    """All values are escaped."""
    texts, digests = zip(*map(_script, scripts), strict=True)
    return _environment().get_template(template).render(**values, scripts=texts, digests=" ".join(digests))
