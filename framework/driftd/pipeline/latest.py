"""Each key's latest forecasts, as `driftd forecast` and `Learner.forecast` give them."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import numpy as np

from driftd.pipeline.forecast_output import MEAN, QUANTILES, named_quantiles, total_quantiles
from driftd.pipeline.partition import Partition

_LEFT_OUT = "a total leaves out the days or hours at which its key has had no records lately, such as weekends"


def latest_forecasts(
    partition: Partition, keys: Sequence[str], totals: tuple[float, ...] = ()
) -> dict[str, dict[str, Any]]:
    """By key, its "forecasts", and the "targets" if there are several.

    With ``totals``, the levels that are wanted, there is also their "total". For that, the model's own levels must
    span the whole distribution, and only those wanted are given.
    """
    assert partition.forecasts
    settings = partition.config.settings
    keys, made, summing = partition.forecasts.latest(keys)
    found = {
        key: {"forecasts": list(msgspec.to_builtins(own))} for key, own in zip(keys, made.output(settings), strict=True)
    }
    for own in found.values() if len(settings.target) > 1 else ():
        own["targets"] = list(settings.target)
    several, names = slice(None) if len(settings.target) > 1 else 0, list(map(str, totals))
    for key, answers in zip(keys, made.answers.transpose(0, 2, 1, 3) if totals else (), strict=False):
        if not np.isnan(answers[..., MEAN]).any():
            correlation, counted = summing[key]
            if not counted.all():
                partition.config.notices.say(_LEFT_OUT)
            summed = answers[:, counted]
            quantiles = np.array(
                [total_quantiles(own[:, QUANTILES:], settings.levels, correlation, totals) for own in summed]
            )
            found[key]["total"] = {  # type: ignore[assignment]
                "prediction": summed[..., MEAN].sum(axis=1)[several].tolist(),
                "quantiles": named_quantiles(totals, quantiles[None, several], None)[0],
            }
        for forecast in found[key]["forecasts"]:
            forecast["quantiles"] = _only(names, forecast["quantiles"])
    return found


def _only(names: Sequence[str], quantiles: Any) -> Any:
    if isinstance(quantiles, list):
        return [_only(names, own) for own in quantiles]
    return quantiles and {name: quantiles[name] for name in names}


def forecast_rows(found: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """A row for each key, horizon and target, with a column for each number."""
    for key in sorted(found):
        total = [{"horizon": "total", "time": "", **found[key]["total"]}] if "total" in found[key] else []
        for made in (*found[key]["forecasts"], *total):
            several = isinstance(made["prediction"], list)
            for target in range(len(made["prediction"]) if several else 1):
                fields = (made.get(name) for name in ("prediction", "interval", "quantiles"))
                mean, interval, quantiles = (own[target] if several and own else own for own in fields)
                place = {"key": key, "horizon": made["horizon"], "time": str(made["time"])}
                numbers = {"prediction": mean, **dict(zip(("lower", "upper"), interval or (None, None), strict=True))}
                yield (
                    place | ({"target": found[key]["targets"][target]} if several else {}) | numbers | (quantiles or {})
                )
