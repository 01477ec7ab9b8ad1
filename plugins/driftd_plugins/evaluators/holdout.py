import numpy as np
from numpy.typing import NDArray

from driftd import Validator
from driftd_plugins._checks import require


class Holdout(Validator):
    """Every ``every`` records, test a copy of the model on records that it never learns.

    They are those of ``file`` or, without one, the last ``size`` records of each interval.
    """

    name = "holdout"
    every: int = 1000
    size: int = 100
    file: str = ""

    def __post_init__(self) -> None:
        require(self.every >= 1, "every must be at least 1")
        require(bool(self.file) or 0 < self.size < self.every, "size must be at least 1 and less than every")

    def plan(self, ordinals: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
        held_out = ordinals[:, None] % self.every >= self.every - (0 if self.file else self.size)
        return (~held_out).astype(np.int64), held_out

    def window(self) -> int | None:
        return None if self.file else self.size

    def test_file(self) -> tuple[str, int] | None:
        return (self.file, self.every) if self.file else None
