"""The values that the tracks read and write."""

from driftd import Operation, Reads, Value


class TrackValues(Operation):
    position = Reads()

    prediction = Value("targets", kept=True)
    """The first guess."""
    probabilities = Value("classes")
    reactive = Value("targets", kept=True)
    persistent = Value("targets", kept=True)
    likelihood = Value("targets")
    """See `Scored`."""
    moment = Value(kept=True)
    """The record's time on its key's clock."""
    pace = Value()
    known = Value()
    """How many labels the key has learned."""
    delay = Value()
    """How many of those came after the prediction."""
    group = Value(fill=0.0)
    """That of the record's lead."""

    lead = Value(fill=0.0, kept=True)
    """The same, or `LATE`."""
    known_then = Value(kept=True)
    feature_count = Value(kept=True)
    output_count = Value(kept=True)
    """What the key had at the prediction."""
    x = Value("most features", fill=0.0, kept=True)
    scores = Value("tracks and mix", "most outputs", fill=0.0, kept=True)

    due = Value("horizons")
    """The times that are forecast. Without ``--time`` they come as distances, and this stage makes them times."""
    ahead = Value("targets", "horizons")
    typical_now = Value("targets")
    lacking = Value("targets", fill=0.0)
    """1 for a target that a label lacks, though it has others. Its prediction stands in for it."""
    tamed = Value("targets")
    """What the tracks have learned in the place of a wild label. NaN for any other."""
    given_weight = Value()
    """The record's weight, before it is made relative to those of its key."""

    explained = Value("explained", fill=-1.0)
    """With ``--explain``, the outputs that have an account: targets, or the codes of the likeliest classes."""
    typical = Value("explained", fill=0.0)
    shares = Value("explained", "columns", fill=0.0)
    """The answer for a record whose fields are all typical, and what each column adds to that."""
