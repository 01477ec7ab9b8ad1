"""A model made ready to run: its stages, and their machine code."""

import copy
import functools
import logging
from collections import Counter
from collections.abc import Callable, Sequence

from driftd import jit
from driftd.contracts.plugin import Plugin, declared
from driftd.contracts.stages import Setup, Stage, Value
from driftd.engine.activity import Activity
from driftd.engine.parts import Parts
from driftd.engine.passes import Pass, run_pass
from driftd.engine.state.values import declared_values
from driftd.errors import DriftdError, UsageError

log = logging.getLogger("driftd")


class CompiledModel:
    """What all the keys and partitions of a process have in common."""

    def __init__(self, stages: Sequence[Stage], setup: Setup, parts: Parts, *, interpret: bool) -> None:
        self.setup, self.parts = setup, parts
        own = [copy.copy(stage) for stage in (Activity(), *stages)]
        for stage in own:
            vars(stage)["_setup"] = setup
        self.stages = [stage for stage in own if stage.is_needed()]
        if twice := [name for name, count in Counter(stage.name for stage in own).items() if count > 1]:
            raise UsageError(f"the model has the stage {twice[0]!r} twice")
        self.values = declared_values(self.stages)
        declarations = (declared(stage.operation, Value).items() for stage in self.stages)
        self.outputs = {value.output: name for values in declarations for name, value in values if value.output}
        """The name of the value behind each field that a stage adds to the predictions."""
        self.loop: Callable[[int, int, int], int] | None = None
        self.addresses: dict[str, dict[type, tuple[int, ...]]] = {stage.name: {} for stage in self.stages}
        """For each stage that is compiled: those of its own methods, and of the plugins that it calls."""
        classes = {stage.name: list({type(p): p for p in (stage, *stage.hosted())}) for stage in self.stages}
        for name, needed in list(classes.items()):
            if slow := [setup.blame(cls) for cls in needed if not cls.is_compilable()]:
                log.warning("the stage %r runs interpreted, and far slower, for the sake of %s", name, ", ".join(slow))
                del classes[name]
        if not interpret:
            self._compile(classes)

    @functools.cached_property
    def fingerprint(self) -> str:
        return self.parts.fingerprint

    def _compile(self, classes: dict[str, list[type[Plugin]]]) -> None:
        # The commonest case, one numeric target, gets code of its own with no loops over outputs.
        is_single = self.setup.targets == 1 and not self.setup.classify
        known = (("targets", 1), ("outputs", 1), ("classify", 0)) if is_single else ()
        with jit.compiling_aside([cls for needed in classes.values() for cls in needed], known):
            self.loop = jit.compiler().compiled_loop(run_pass, Pass)
            for name, needed in classes.items():
                self.addresses[name] = {cls: method_addresses(cls, known, self.setup.blame) for cls in needed}


def method_addresses(cls: type, known: object, blame: Callable[[type], str]) -> tuple[int, ...]:
    try:
        return jit.compiler().method_addresses(cls, known)  # type: ignore[no-any-return]
    except jit.CompileError as error:
        raise DriftdError(f"{blame(cls)}: {error}") from error
