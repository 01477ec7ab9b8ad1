"""The Python objects that predictors keep, which are saved as bytes."""

from typing import Any

from driftd.contracts.stacking import ObjectPredictor
from driftd.contracts.stages import Setup
from driftd.errors import DriftdError, first_line


class Holder:
    """One predictor's object in one partition. Saved bytes stay bytes until it is first used."""

    def __init__(self, predictor: ObjectPredictor, setup: Setup) -> None:
        self._predictor, self._name, self._may_unpickle = predictor, setup.blame(type(predictor)), setup.may_unpickle
        self.saved: bytes | None = None
        self.model: Any = None

    def opened(self) -> Any:
        if self.model is None:
            if self.saved is not None and self._predictor.pickles and not self._may_unpickle:
                problem = f"the saved state of {self._name} is a pickle, which can run code"
                raise DriftdError(f"{problem}; see --allow-pickle")
            try:
                self.model = self._predictor.create() if self.saved is None else self._predictor.load(self.saved)
            except Exception as error:
                raise DriftdError(f"{self._name} cannot make or load its model: {first_line(error)}") from error
            self.saved = None
        return self.model

    def copy_from(self, source: "Holder") -> None:
        """Bytes that this process has only just made are trusted. Those that came from a store are no more so."""
        self.model, self.saved = None, source.dump()
        self._may_unpickle = source._may_unpickle or source.model is not None

    def dump(self) -> bytes | None:
        try:
            return self.saved if self.model is None else self._predictor.dump(self.model)
        except Exception as error:
            raise DriftdError(f"{self._name} cannot save its model: {first_line(error)}") from error
