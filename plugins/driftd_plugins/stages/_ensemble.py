"""Weights over some experts, and the weighter that sets them."""

import inspect
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from driftd import Array, Frame, Given, Layout, Placed, Scratch, State, Weighter, kernel

_NEWCOMERS = 0.01
"""The weight that the new members of an ensemble share."""


class Ensemble(Frame):
    """The experts are tracks, or the first guess and the predictors."""

    weights = State("tracks")
    losses = Scratch("tracks")
    members = Given.ints("tracks")
    """Where each expert's scores are."""
    weighter = Given.part(Weighter)

    def __init__(self, first_weight: float | None = None) -> None:
        """Without a weight for the first expert, all start equal."""
        self._first_weight = first_weight

    def place(
        self,
        layout: Layout,
        name: str,
        weighter: Weighter,
        parts: Sequence[int],
        members: Sequence[int],
        shared: bool = False,
    ) -> Placed:
        placed = layout.place(name, self, tracks=parts, shared=shared)
        placed.give(members=members, weighter=layout.place(f"{name} weighter", weighter, tracks=parts, shared=shared))
        return placed

    def set_first_values(self) -> None:
        weights = self.weights
        if self._first_weight is None:
            weights[:] = 1 / max(len(weights), 1)
        else:
            weights[0], weights[1:] = self._first_weight, (1 - self._first_weight) / (len(weights) - 1)

    def admit(self, new: NDArray[np.bool_], saved: Mapping[str, Mapping[str, Array]]) -> None:
        """Give the new members a small weight, and the weighter's record of the worst member."""
        weights = self.weights
        if not len(weights):
            return
        if new.all() or not weights[~new].sum() > 0:
            weights[:] = 1 / len(weights)
        else:
            worst = np.flatnonzero(~new)[weights[~new].argmin()]
            for name, state in inspect.getmembers(type(self.weighter), lambda member: isinstance(member, State)):
                for axis in (axis for axis, dimension in enumerate(state.dimensions) if dimension == "tracks"):
                    by_member = np.moveaxis(getattr(self.weighter, name), axis, 0)
                    by_member[new] = by_member[worst]
            weights[~new] /= weights[~new].sum()
            if new.any():
                weights[~new] *= 1 - _NEWCOMERS
                weights[new] = _NEWCOMERS / new.sum()
        self.weighter.admit(weights, new)

    @kernel
    def normalise(self) -> None:
        """Make what the weighter has left sum to 1."""
        weights, total = self.weights, 0.0
        for member in range(len(weights)):
            total += weights[member]
        if not abs(total - 1) < 1e-12:
            for member in range(len(weights)):
                weights[member] = weights[member] / total if 0 < total < np.inf else 1 / len(weights)
