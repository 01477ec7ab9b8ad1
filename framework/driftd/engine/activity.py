"""The engine's own stage, which comes first: it counts each key's records, and forgets a key that has been idle."""

from driftd.contracts.frames import Given
from driftd.contracts.plugin import Scalar, kernel
from driftd.contracts.stages import Growth, Layout, Operation, Placed, Stage, Value, Vocabulary


class ActivityValues(Operation):
    """The engine fills in the first two."""

    now = Value(fill=0.0)
    seen = Value(fill=0.0)
    """The clock that expiry uses, and the time from which it counts for the record's key."""
    position = Value()
    """How many records the key has had before."""
    dropped = Value(fill=0.0)
    """1 for a label whose key has been forgotten since its record came."""
    born = Value(kept=True)


class Activity(Stage):
    """How many records a key has had, and when its first and its latest came."""

    name = "activity"
    operation = ActivityValues

    records = Scalar()
    born = Scalar()
    seen = Scalar()
    expiry = Given.number(float)

    def lay_out(self, layout: Layout, shape: None, vocabulary: Vocabulary) -> Placed:
        placed = layout.place("", self)
        placed.give(expiry=self.setup.expiry)
        return placed

    @kernel
    def must_grow(self, operation: ActivityValues) -> bool:
        return operation.predicts() and not operation.peeks() and self.has_expired(operation)

    def grow(self, operation: ActivityValues, growth: Growth) -> None:
        growth.forget_key()

    @kernel
    def has_expired(self, operation: ActivityValues) -> bool:
        return bool(self.records > 0 and operation.now - self.seen > self.expiry)

    @kernel
    def run(self, operation: ActivityValues) -> None:
        if operation.predicts():
            operation.position = self.records
            if not operation.peeks():
                self.born = self.born if self.records else operation.seen
                self.records, self.seen = self.records + 1, operation.seen
            operation.born = self.born
        elif not self.records or operation.born != self.born or self.has_expired(operation):
            operation.flags, operation.dropped = 0.0, 1.0

    def follow_history(self, ids_since: float) -> None:
        if not self.setup.timed:  # the history counted records of its own
            self.seen = 0.0
