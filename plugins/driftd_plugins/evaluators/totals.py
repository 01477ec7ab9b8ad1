"""The figures of a planner: whether predictions add up, and how good their quantiles are."""

from collections.abc import Mapping

import numpy as np

from driftd import Array, Metric, Scored

Sums = Mapping[str, Array]


class _Planning(Metric):
    tasks = ("regression",)
    default = True
    weighted = True
    judges_forecasts = True


class Totals(_Planning):
    """The bias and the weighted absolute error: the sums of the errors and of their sizes, over that of the labels."""

    name = "totals"

    def terms(self, scored: Scored) -> Sums:
        errors = scored.prediction - scored.label
        return {
            "excess": errors.sum(axis=1),
            "miss": np.abs(errors).sum(axis=1),
            "size": np.abs(scored.label).sum(axis=1),
        }

    def figures(self, sums: Sums) -> Sums:
        return {"bias": sums["excess"] / sums["size"], "wape": sums["miss"] / sums["size"]}


class Pinball(_Planning):
    """With --quantiles: their mean pinball loss, and the share of the labels that each is not below."""

    name = "pinball"

    def terms(self, scored: Scored) -> Sums:
        if scored.quantiles is None or not scored.levels:
            return {}
        errors, levels = scored.label[..., None] - scored.quantiles, np.array(scored.levels)
        is_given = 1.0 - np.isnan(errors[:, 0, 0])
        terms = {"pinball": np.maximum(levels * errors, (levels - 1) * errors).mean(axis=(1, 2)), "given": is_given}
        for q, level in enumerate(scored.levels):
            terms |= {f"covered_{level}": (errors[..., q] <= 0).mean(axis=1), f"given_{level}": is_given}
        return terms

    def figures(self, sums: Sums) -> Sums:
        levels = [name.removeprefix("given_") for name in sums if name.startswith("given_")]
        shares = {f"coverage_{level}": sums[f"covered_{level}"] / sums[f"given_{level}"] for level in levels}
        return {"pinball": sums["pinball"] / sums["given"], **shares} if levels else {}
