"""What the report opens with: how the model did against the simple rules, and what drifted."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from driftd.monitoring.wording import moment
from driftd.pipeline.drift_words import what_happened
from driftd.pipeline.feature_drift import CONFIDENCE, PREDICTIONS

_TIE = 0.01
_FEWEST_LABELS, _FEWEST_RECORDS = 100, 2000
"""With fewer, nothing is said of the errors; and of drift."""
_MOST_HORIZONS = 3
"""More than so many share one sentence."""


class Verdict(NamedTuple):
    """The text at the top of the report."""

    sentences: list[str]
    drifts: list[str]
    """A sentence for each field that drifted."""


class Gains(NamedTuple):
    """1 less the model's error over that of the simple rules that the summary lacks."""

    over_constant: float | None = None
    over_cycle: float | None = None


def verdict(summary: Mapping[str, Any], classify: bool, watched: bool, gains: Gains) -> Verdict:
    """``watched`` says whether any field monitor ran."""
    sentences = list(_comparisons(summary, classify, gains))
    if summary["learned"] < _FEWEST_LABELS or not sentences:
        sentences = [f"There is too little to judge the model by: {summary['learned']:,} labels."]
    first = {drift["field"]: drift for drift in reversed(summary["feature_drift"])}
    drifts = [drift for drift in summary["feature_drift"] if first[drift["field"]] is drift]
    if count := sum(summary["alarms"].values()):
        sentences.append(f"A rise in the error raised {'one alarm' if count == 1 else f'{count:,} alarms'}.")
    if drifts:
        sentences.append(f"{_subjects(list(first)).capitalize()} drifted:")
    elif not watched:
        sentences.append("The fields were not watched for drift.")
    else:
        is_judged = summary["records"] >= _FEWEST_RECORDS
        sentences.append(
            "No drift was found in any field." if is_judged else "There are too few records to judge drift."
        )
    named = [f"At {when(drift)}, {field_name(drift['field'])} {what_happened(drift)}." for drift in drifts]
    return Verdict(sentences, named)


def when(drift: Mapping[str, Any]) -> str:
    position = f"position {drift['position']:,}"
    position += "" if drift["partition"] is None else f" of partition {drift['partition']}"
    return position if drift["time"] is None else f"{moment(drift['time'])} ({position})"


def field_name(name: str) -> str:
    return "the prediction" if name == PREDICTIONS else f"“{name}”"


def forecast_gain(forecast: Mapping[str, Any]) -> float | None:
    """1 less the error of one of the summary's forecasts over that of the seasonal naive rule."""
    error, naive = forecast["mae"], forecast["seasonal_naive_mae"]
    return 1 - error / naive if error is not None and naive else None


def _subjects(names: Sequence[str]) -> str:
    """What the model puts out is watched as the fields are, but is not counted among them."""
    count = sum(not name.startswith((PREDICTIONS, CONFIDENCE)) for name in names)
    fields = ["one field" if count == 1 else f"{count} fields"] if count else []
    outputs = ["the predictions"] if count < len(names) else []
    return " and ".join(fields + outputs)


def _comparisons(summary: Mapping[str, Any], classify: bool, gains: Gains) -> Iterator[str]:
    """The first is with the simple rule that is hardest to beat."""
    figures, naive = summary["metrics"]["all"], "the naive rule of repeating the last label"
    if classify:
        rules = [(figures.get("kappa_temporal"), naive, "its share of mistakes")]
        rules.append((gains.over_constant, "always naming the commonest class", "its share of mistakes"))
    else:
        ratio = figures.get("relative_mae")
        rules = [(None if ratio is None else 1 - ratio, naive, "its mean absolute error")]
        rules.append((gains.over_constant, "the mean of the labels", "its root mean squared error"))
        rules.append((gains.over_cycle, "repeating the last cycle", "its mean absolute error on the latest labels"))
    if known := [rule for rule in rules if rule[0] is not None]:
        yield f"The model is {_compared(*min(known))}."
    if (auc := figures.get("auc")) is not None:
        yield f"Its scores rank with an AUC of {auc:.2f}, where guessing has 0.5."
    if (gain := figures.get("baseline_gain")) is not None:
        measure = "its log loss" if classify else "its mean absolute error"
        yield f"The model is {_compared(gain, 'your baseline', measure)}."
    yield from _of_forecasts(summary.get("forecasts", ()))


def _of_forecasts(forecasts: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    gains = {f["horizon"]: gain for f in forecasts if (gain := forecast_gain(f)) is not None}
    shown = list(gains)
    if len(gains) > _MOST_HORIZONS:
        better = f"{sum(gain >= _TIE for gain in gains.values())} of {len(gains)} horizons"
        yield f"Its forecasts beat the seasonal naive rule at {better}. The best and the worst follow."
        ranked = sorted(gains, key=gains.__getitem__)
        shown = [ranked[-1], ranked[0]]
    for horizon in shown:
        yield f"At horizon {horizon} it is {_compared(gains[horizon], 'the seasonal naive rule', 'its error')}."


def _compared(gain: float, rival: str, measure: str) -> str:
    """``gain`` is 1 less the model's error over the rival's."""
    if abs(gain) < _TIE:
        return f"as good as {rival}: {measure} is within {_TIE:.0%} of it"
    if gain > 0:
        return f"better than {rival}: {measure} is {gain:.{1 if gain > 0.99 else 0}%} lower"
    return f"worse than {rival}: {measure} is {-gain:,.0%} higher"
