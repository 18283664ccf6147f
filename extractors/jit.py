"""How this package is compiled with Numba.

Compiled code allocates nothing: Python hands it every array. That lets Numba drop reference
counting, which otherwise costs more than the work of a small function. It must not recurse either,
because recursive functions crash when Numba loads them from its cache.
"""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

from loopcost.extractors.linking import ProgramCache, ProgramCompiler, register_part

F = TypeVar("F", bound=Callable[..., Any])

# Set to some subpackages, this variable leaves all others to the interpreter.
ONLY = "LOOPCOST_COMPILE_ONLY"

_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}
_CONFIG: Any = numba.config


_ROOT = Path(__file__).parent
# The folders whose code and constants end up in the compiled functions of each subpackage.
_SOURCES = {
    "frontends": ("ir", "frontends/tir"),
    "analysis": ("ir", "analysis"),
    "features": ("ir", "analysis", "features/tvm"),
}
HALVES = ("analysis", "frontends,features")  # values of `ONLY` that take about equally long


@cache
def _cache_folder(part: str) -> Path:
    # Numba's own key covers a function's file, but neither its callees nor the bounds setting.
    digest = hashlib.sha256(f"{numba.__version__} {_CONFIG.BOUNDSCHECK}".encode())
    files = [file for folder in _SOURCES[part] for file in sorted((_ROOT / folder).glob("*.py"))]
    for source in [_ROOT / "jit.py", _ROOT / "linking.py", *files]:
        digest.update(source.read_bytes())
    home = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "loopcost"
    return Path(_CONFIG.CACHE_DIR or home) / f"{part}-{digest.hexdigest()[:16]}"


def lock_path() -> Path | None:
    """The file that a process locks while it fills the cache; none if nothing can be cached."""
    if all(os.access(_cache_folder(part), os.W_OK) for part in _SOURCES):
        return _cache_folder("frontends") / "lock"
    return None


def jit(function: F) -> F:
    """Compile `function` into the compiled functions that call it."""
    register_part(function, _OPTIONS)
    return function


def inline(function: F) -> F:
    """The same, without a call. For hot functions that the compiler would leave apart."""
    register_part(function, _OPTIONS | {"forceinline": True})
    return function


def entry(function: F) -> F:
    """Compile `function` to be called from Python, and keep the result on disk."""
    wanted = tuple(f"{__package__}.{part}" for part in os.environ.get(ONLY, "").split(","))
    if _CONFIG.DISABLE_JIT or not function.__module__.startswith(wanted):
        return function
    folder = _cache_folder(function.__module__.split(".")[2])
    users_folder, _CONFIG.CACHE_DIR = _CONFIG.CACHE_DIR, str(folder)
    options: Any = _OPTIONS | {"pipeline_class": ProgramCompiler, "no_cfunc_wrapper": True}
    program: Any = numba.njit(**options)(function)
    with suppress(RuntimeError):  # No folder can be written to, so every process compiles.
        program._cache = ProgramCache(function)  # type: ignore[no-untyped-call]
    _CONFIG.CACHE_DIR = users_folder
    return cast(F, program)
