# mypy: disable-error-code="attr-defined, no-untyped-def, no-untyped-call"
"""Spares the kernels that are only ever inlined from being optimised, and made into machine code, on their own.

numba would do both for each, and again for each of its callers. That is about a seventh of the time to compile.
"""

from llvmlite import binding as llvm
from numba.core.codegen import CPUCodeLibrary

OPTIONS = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
"""What numba is told of such a kernel."""
_optimise, _finalise = CPUCodeLibrary._optimize_final_module, CPUCodeLibrary._finalize_final_module


def optimise(library):
    if not _is_inlined(library):
        _optimise(library)


def finalise(library):
    """Of a kernel that is inlined, only the variables that numba sets from Python are loaded."""
    if not _is_inlined(library):
        return _finalise(library)
    whole = library._final_module
    variables = (str(variable) for variable in whole.global_variables if "NumbaEnv" in variable.name)
    library._final_module = llvm.parse_assembly(f"{library._codegen._create_empty_module(library.name)}")
    library._final_module.link_in(llvm.parse_assembly("\n".join(variables)))
    _finalise(library)
    library._final_module = whole


def _is_inlined(library) -> bool:
    """Kernels that call each other in a circle need addresses of their own."""
    module = library._final_module
    own = [f for f in module.functions if not f.is_declaration and f.linkage == llvm.Linkage.external]
    is_recursive = any("unresolved" in variable.name for variable in module.global_variables)
    return bool(own) and not is_recursive and all(b"alwaysinline" in b" ".join(f.attributes) for f in own)
