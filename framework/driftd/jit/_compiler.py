"""Compiles the loop and each plugin's kernels, separately, and caches them on disk."""

import contextlib
import functools
import logging
import re
from collections.abc import Callable, Iterator
from typing import Any

import numba
from llvmlite import binding as llvm
from numba.core.codegen import CPUCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.lowering import BaseLower
from numba.extending import overload_method, register_jitable

from driftd.contracts import anomalies, evaluation, forecasting, learning, stacking, stages
from driftd.contracts.plugin import Shape, State, kernel, overridden
from driftd.errors import first_line
from driftd.jit import CompileError, MisfitError, _inlined, _lanes, _product, frames  # noqa: F401  (they teach numba on import)
from driftd.jit._cache import Cache
from driftd.jit._calling import caller, receiver
from driftd.jit._lowering import FrameType, Known, accept_address
from driftd.jit._reach import Reach, kernels_of
from driftd.notices import Notices

types: Any = numba.core.types
_notices = Notices()

_VECTOR, _MATRIX, _REAL = types.float64[::1], types.float64[:, ::1], types.float64
_EXAMPLE = types.NamedTuple((_VECTOR, _VECTOR, types.boolean, *[_REAL] * 3, _VECTOR, _VECTOR, _REAL), learning.Example)
_SPAN = types.NamedUniTuple(_REAL, 4, learning.Span)
_PROXY = types.NamedTuple((*[_MATRIX] * 4, _REAL, _VECTOR, _VECTOR), learning.Proxy)
_FEEDBACK = types.NamedTuple((_VECTOR, _REAL, _REAL), learning.Feedback)
_OUTCOME = types.NamedTuple((*[_VECTOR] * 4, _REAL, _REAL), evaluation.Outcome)
_READING = types.NamedTuple((_REAL, _REAL, types.boolean), evaluation.Reading)
_CONTEXT = types.NamedTuple((*[_VECTOR] * 9, *[_REAL] * 4, *[types.boolean] * 2), stacking.Context)
_QUERY = types.NamedTuple((*[_VECTOR] * 5, _REAL, _REAL, *[types.boolean] * 4, _MATRIX, _VECTOR), stacking.Query)
_SERIES = types.NamedTuple((_REAL, _VECTOR, _VECTOR, types.boolean), forecasting.Series)
_OBSERVATION = types.NamedTuple((_REAL, _REAL, _VECTOR, types.boolean), forecasting.Observation)
_QUESTION = types.NamedTuple((_REAL, _VECTOR, _MATRIX, _VECTOR, _REAL, _VECTOR, _VECTOR), forecasting.Question)
_SAMPLE = types.NamedUniTuple(_REAL, 4, anomalies.Sample)
_SIGNATURES: dict[type, dict[str, Any]] = {
    learning.StepRule: {"prepare": types.none(_EXAMPLE), "step": types.none(_MATRIX, _VECTOR, _EXAMPLE)},
    learning.DriftFamily: {"observe": types.none(_PROXY, _SPAN), "move": types.none(_MATRIX, _SPAN)},
    learning.Weighter: {"update": types.none(_VECTOR, _FEEDBACK)},
    evaluation.Monitor: {"bound": types.none(*[_VECTOR] * 3), "observe": types.boolean(_OUTCOME)},
    evaluation.FieldMonitor: {"see": types.boolean(_READING)},
    stacking.FeatureMap: {
        "extract": types.none(_VECTOR, _CONTEXT),
        "see": types.none(_CONTEXT),
        "learn": types.none(_CONTEXT, _VECTOR),
    },
    forecasting.Forecaster: {
        "learn": types.none(_SERIES, _OBSERVATION),
        "forecast": types.none(_MATRIX, _SERIES, _QUESTION),
        "settle": types.none(_VECTOR, _REAL),
    },
    anomalies.Detector: {"score": _REAL(_SAMPLE), "learn": types.none(_SAMPLE)},
    stacking.Predictor: {"predict": types.none(_VECTOR, _QUERY), "learn": types.none(_QUERY, _VECTOR)},
}


def _stage_signatures(operation: FrameType) -> dict[str, Any]:
    """Every frame is two addresses, so the loop can call each stage with an operation of that stage's own class."""
    return {"must_grow": types.boolean(operation), "run": types.none(operation), "finish": types.none(operation)}


_SIGNATURES[stages.Stage] = _stage_signatures(FrameType.of(stages.Operation, ()))
_VAGUE = ("No implementation", "- Resolution failure")
_create_pass_builder = llvm.create_pass_builder
_compiled: list[object] = []  # keeps the machine code alive


@functools.cache
def method_addresses(cls: Any, known: Known) -> tuple[int, ...]:
    """The address of each of a plugin's compiled methods; 0 for one that it leaves out."""
    digest = _expose(cls).digest
    if issubclass(cls, stages.Stage):
        signatures = _stage_signatures(_frame_type(cls.operation, known, _expose(cls.operation).digest))
    else:
        signatures = next(found for base, found in _SIGNATURES.items() if issubclass(cls, base))
        known = tuple(pair for pair in known if pair[0] in Shape._fields)  # the other names are a plugin's to use
    frame = _frame_type(cls, known, digest)
    addresses = dict.fromkeys(cls.methods, 0)
    for name, method in overridden(cls).items():
        signature = signatures[name].return_type(frame, *signatures[name].args)
        try:
            result = _compile_method(method, signature, issubclass(cls, (stacking.Predictor, forecasting.Forecaster)))
        except Exception as error:
            if cls is not _Probe:
                _check_numba()
            raise CompileError(f"{name}() does not compile: {_essence(error)}") from error
        addresses[name] = result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
    return tuple(addresses.values())


class _Probe(learning.Weighter):
    """A plugin that is known to be right."""

    cells = State(1)

    @kernel
    def update(self, weights: Any, feedback: Any) -> None:
        self.cells[0] = weights[0]


def _check_numba() -> None:
    """Before a plugin is blamed, see that numba can compile one at all."""
    with _own_code():
        method_addresses(_Probe, ())


@contextlib.contextmanager
def _own_code() -> Iterator[None]:
    try:
        yield
    except MisfitError:
        raise
    except Exception as error:
        raise MisfitError(first_line(error)) from error


def _compile_method(method: Callable[..., Any], signature: Any, long_loops: bool) -> Any:
    with _replaced(BaseLower, "extract_function_arguments", receiver(method)):
        return _compile(method, signature, long_loops, no_cpython_wrapper=True)


@functools.cache
@_own_code()
def compiled_loop(run: Callable[..., int], cls: type) -> Callable[[int, int, int], int]:
    """``run``, taking the address of a table where it has a frame of the class ``cls``."""
    work = _frame_type(cls, (), _expose(cls, run).digest)
    accept_address(work)
    result = _compile(run, types.int64(work, types.int64, types.int64))
    return result.entry_point  # type: ignore[no-any-return]


@_own_code()
def compile_routine(function: Callable[..., Any]) -> Any:
    """It is compiled for the types that it is called with."""
    dispatcher = _dispatcher(function, _expose(object, function).digest)
    compile_for = dispatcher.compile

    def compile_with_all_passes(signature: Any) -> Any:
        with _replaced(llvm, "create_pass_builder", _create_pass_builder):
            return compile_for(signature)

    dispatcher.compile = compile_with_all_passes
    return dispatcher


def _dispatcher(function: Callable[..., Any], digest: str = "", **options: Any) -> Any:
    dispatcher = numba.njit(function, error_model="numpy", no_cfunc_wrapper=True, nogil=True, **options)
    try:
        dispatcher._cache = Cache(function, digest)
    except RuntimeError:
        _notices.say("found no folder to cache compiled code in: set NUMBA_CACHE_DIR to start faster", logging.INFO)
    _compiled.append(dispatcher)
    return dispatcher


def _compile(function: Callable[..., Any], signature: Any, long_loops: bool = False, **options: bool) -> Any:
    dispatcher = _dispatcher(function, "", **options)
    with (
        global_compiler_lock,
        numba.core.event.install_listener("numba:run_pass", _Announcer()),
        _loop_passes(vectorise=long_loops),
        _replaced(CPUCodeLibrary, "_optimize_final_module", _inlined.optimise),
        _replaced(CPUCodeLibrary, "_finalize_final_module", _inlined.finalise),
    ):
        dispatcher.compile(signature)
    return dispatcher.overloads[signature.args]


def _loop_passes(vectorise: bool) -> contextlib.AbstractContextManager[None]:
    """Most of our loops are a few turns long. Unrolled and vectorised they run slower, and compile far slower."""

    def create_plain(machine: object, options: Any) -> Any:
        options.loop_unrolling, options.loop_vectorization = False, vectorise
        return _create_pass_builder(machine, options)

    return _replaced(llvm, "create_pass_builder", create_plain)


@contextlib.contextmanager
def _replaced(owner: object, name: str, function: object) -> Iterator[None]:
    """numba's lock keeps any other thread from compiling with the replacement."""
    with global_compiler_lock:
        original = getattr(owner, name)
        setattr(owner, name, function)
        try:
            yield
        finally:
            setattr(owner, name, original)


class _Announcer(numba.core.event.Listener):  # type: ignore[misc]
    """Tells the user why the start takes long."""

    def on_start(self, event: object) -> None:
        _notices.say("compiling kernels that are not cached yet; the first time, this takes a while", logging.INFO)

    def on_end(self, event: object) -> None:
        pass


def _expose(frame: type, *functions: Callable[..., Any]) -> Reach:
    """Let compiled code call every kernel that these can reach."""
    reach = Reach(frame, *functions)
    for function in reach.kernels:
        _expose_function(function)
    return reach


@functools.cache
def _expose_function(function: Callable[..., Any]) -> None:
    register_jitable(**_inlined.OPTIONS)(function)


@functools.cache
def _frame_type(cls: type, known: Known, digest: str = "") -> FrameType:
    """A frame's type, with its kernels, and those of its parts, as methods."""
    frame = FrameType.of(cls, known, digest)
    methods = kernels_of(cls)
    for slot, (name, signature) in enumerate(_SIGNATURES.get(cls, {}).items()):
        methods[name] = caller(slot, signature.return_type, signature.args, forgiving=cls is stacking.Predictor)
    for name, method in methods.items():
        choose = functools.wraps(method)(lambda *_, method=method, **__: method)
        overload_method(type(frame), name, strict=False, jit_options=_inlined.OPTIONS)(choose)
    for field in frames.fields(cls).values():
        if field.kind in ("part", "parts", "shared"):
            _frame_type(field.detail, known)
    return frame


def _essence(error: Exception) -> str:
    """The cause and the place from one of numba's long messages."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    causes = [line for line in lines if not line.startswith("Failed in")] or [type(error).__name__]
    if causes[0].startswith(_VAGUE):  # the call, or why it failed, comes later
        reasons = re.findall(r"TypingError: (?:Failed in.*\s+)*(.+)", str(error))
        causes = [reason for reason in reasons if not reason.startswith(_VAGUE)] or [" ".join(causes[:2])]
    places = [line.rstrip(":") for line in lines if line.startswith('File "') and "/numba/" not in line]
    return f"{causes[0]} ({places[0]})" if places else causes[0]
