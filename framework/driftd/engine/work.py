"""What one call into the loop is given: operations on keys, and the buffers that they read and fill."""

from driftd.engine.key import WIRES, Key
from driftd.jit.frames import floats, ints, number, parts

# The columns of an operation. The loop fills in the last; see `timeline`.
KIND, SLOT, ROW, TICKET, REPEATS, VERDICT = range(6)
OPERATION_SIZE = 6
# The flags of its kind. PEEK goes with PREDICT, and leaves the key exactly as it was. MUTE goes with both
# PREDICT and LEARN, for a label whose prediction nobody wanted: no weight, interval or predictor learns from it.
PREDICT, LEARN, PEEK, MUTE = 1, 2, 4, 8
# The rows of the answer to a record. LIKELIHOOD is known only once its label is.
PREDICTION, LOWER, UPPER, REACTIVE, PERSISTENT, LIKELIHOOD, GUESS, BASELINE = range(8)
ANSWER_SIZE = 8
# The columns of a ticket's header: the record's time, and its key as it was then.
TIME, BORN, LABELS, FEATURES, OUTPUTS, LEAD = range(6)
HEADER_SIZE = 6
# The columns of what the tracks hand over to the second stage: the flags as they applied, the key's clock,
# and the group of the lead. The second stage fills in how often it learns the label.
STEPS, MOMENT, PACE, KNOWN, DELAY, GROUP, LESSONS = range(7)
HANDOVER_SIZE = 7

CONSTANT_SIZES = (("operation", OPERATION_SIZE), ("answer", ANSWER_SIZE), ("header", HEADER_SIZE), ("wires", WIRES))
"""The dimensions that compiled code takes as constants."""


class Work:
    """Operations on keys, with their inputs and outputs; and tickets, which await labels.

    A ticket keeps a record's features and everything that was predicted for it. Ticket 0 serves
    each record that is learned at once.
    """

    keys = parts(Key)
    expiry = number(float)
    stacked = number(bool)
    """True if a second stage follows. The monitors then watch that."""
    hands_over = number(bool)
    weighted = number(bool)
    low = number(float)
    high = number(float)
    """The bounds of every number that is predicted."""

    values = floats("rows", "columns")
    categorical = ints("columns")
    """1 for a column of categories. A negative value there is the hash of one that the tracks leave out."""
    times = floats("rows")
    """NaN where time counts the key's records; infinity for the time of the key's last label."""
    stamps = floats("rows")
    seen = floats("rows")
    """The clock that expiry uses, and the time from which it counts for the record's key."""

    operations = ints("operations", "operation")
    labels = floats("operations", "targets")
    weights = floats("operations")
    """The loop makes each relative to those of its key, if they are ``weighted``."""
    answers = floats("operations", "answer", "targets")
    probabilities = floats("operations", "classes")
    alarms = ints("operations")
    """One bit for each monitor, or -1 if the key was forgotten before the label came."""
    handover = floats("operations", "handover")
    accounts = floats("explained", "accounts", "account")
    """For each operation, what `explaining` says of its prediction; empty unless that is asked for."""

    ticket_header = floats("tickets", "header")
    ticket_x = floats("tickets", "most features")
    ticket_scores = floats("tickets", "mixed", "most outputs")
    ticket_answer = floats("tickets", "answer", "targets")
