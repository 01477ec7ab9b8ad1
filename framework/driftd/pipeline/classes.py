"""Which of two classes is the one of interest."""

from collections import Counter

import numpy as np

from driftd.contracts.plugin import Array
from driftd.records.schema import Schema, class_identity
from driftd.records.values import as_text, show
from driftd.settings import Settings


def is_positive(settings: Settings, label: object) -> bool:
    """Whether a class is the one that ``--positive`` names or, without that, is 1 or true."""
    wanted = "1" if settings.positive is None else settings.positive
    return class_identity(as_text(label)) == class_identity(as_text(wanted))


def positives(settings: Settings, schema: Schema, counts: Counter[str], codes: Array) -> Array:
    """`Scored.positive` for some labels, given as the codes of their classes.

    ``counts`` keeps the codes of the first two classes that were scored, each plus 1 so that 0 means none yet.
    """
    found = np.full(codes.shape, np.nan)
    start = 0
    if not counts["second class"]:
        counts["first class"] = counts["first class"] or int(codes[0, 0]) + 1
        if not len(others := np.flatnonzero(codes[:, 0] != counts["first class"] - 1)):
            return found
        start = int(others[0])
        counts["second class"] = int(codes[start, 0]) + 1
    pair = sorted((counts["first class"] - 1, counts["second class"] - 1), key=lambda c: as_text(schema.classes[c]))
    named = [is_positive(settings, schema.classes[code]) for code in pair]
    if settings.positive is not None and not any(named):
        found_classes = " and ".join(show(schema.classes[code]) for code in pair)
        schema.notices.say(f"--positive {settings.positive} is neither of {found_classes}; the rarer stands in for it")
    first, second = map(float, named) if any(named) else (2.0, 3.0)
    found[start:] = np.select([codes[start:] == pair[0], codes[start:] == pair[1]], [first, second], -1.0)
    return found
