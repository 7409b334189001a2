"""Decorators that compile kernels, and the on-disk cache of the compiled code."""

import hashlib
import inspect
import os
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import CompileResultCacheImpl, FunctionCache, InTreeCacheLocator
from numba.extending import register_jitable
from platformdirs import user_cache_path

Function = TypeVar("Function", bound=Callable[..., Any])


def _get_cache_directory() -> Path:
    # Numba detects edits to a kernel's own file, but not to code inlined from other files.
    sources = sorted(Path(__file__).parent.parent.rglob("*.py"))
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()
    root = os.environ.get("KMEANSD_CACHE_DIR") or user_cache_path("kmeansd")
    return Path(root) / f"kernels-{digest[:16]}"


CACHE_DIRECTORY = _get_cache_directory()


class _CacheLocator(InTreeCacheLocator):  # type: ignore[misc]
    """Numba's locators depend on the source path, so each installation would compile again."""

    def get_cache_path(self) -> str:
        return str(CACHE_DIRECTORY)


class _CacheImpl(CompileResultCacheImpl):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        # The base class would obey NUMBA_CACHE_LOCATOR_CLASSES, whose locators load stale kernels,
        # and would create the directory on import.
        source = Path(inspect.getfile(function))
        self._lineno = function.__code__.co_firstlineno
        self._locator = _CacheLocator(function, str(source))
        self._filename_base = self.get_filename_base(f"{source.stem}.{function.__qualname__}", "")


class _KernelCache(FunctionCache):  # type: ignore[misc]
    """A corrupt entry is a cache miss, and a kernel that cannot be saved is still usable."""

    _impl_class = _CacheImpl

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(signature, target_context)
        except Exception:  # unpickling corrupt data can raise any type
            self._reset_index()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except Exception as error:  # saving reads the index, which may still be corrupt
            warnings.warn(format_cache_error(error), stacklevel=1)

    def _reset_index(self) -> None:
        with suppress(OSError):
            self.flush()


def format_cache_error(error: Exception) -> str:
    """Return the message for `error`, which was raised by a write to `CACHE_DIRECTORY`."""
    cause = error.strerror if isinstance(error, OSError) else "a corrupt file cannot be replaced"
    return (
        f"Cannot cache kernels in {CACHE_DIRECTORY}: {cause}. Set KMEANSD_CACHE_DIR to a writable "
        "directory."
    )


_ALLOCATING: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": True}
# Without Numba's runtime (NRT), code cannot allocate or return arrays, but it also skips reference
# counting, which takes a third of the time of a very small fit.
IN_PLACE = _ALLOCATING | {"_nrt": False, "forceinline": True}
_INLINE = IN_PLACE | {"no_cpython_wrapper": True}


def _compile_cached(function: Function, options: dict[str, Any]) -> Function:
    dispatcher = numba.njit(nogil=True, **options)(function)
    # With `cache=True`, the directory could only be set for the whole process.
    dispatcher._cache = _KernelCache(function)
    return cast(Function, dispatcher)


def kernel(function: Function) -> Function:
    """Compile `function` for calls from Python. It releases the GIL and checks no bounds."""
    return _compile_cached(function, _ALLOCATING)


def in_place_kernel(function: Function) -> Function:
    """Compile `function` as a `kernel` that allocates no arrays."""
    return _compile_cached(function, IN_PLACE)


def inline(function: Function) -> Function:
    """Compile `function`, which allocates no arrays, into the kernels that call it."""
    return cast(Function, numba.njit(**_INLINE)(function))


def reduction(function: Function) -> Function:
    """Compile `function` as `inline` does, and let LLVM reorder its sums to vectorize them."""
    return cast(Function, numba.njit(fastmath={"reassoc", "contract"}, **_INLINE)(function))


def jitable(function: Function) -> Function:
    """Register `function`, a loop over kernels, to run both interpreted and compiled.

    Called from Python it can use threads and be canceled, which large fits need. Called from a
    kernel it is compiled with it, which avoids the interpreter overhead in small fits.
    """
    return cast(Function, register_jitable(**_ALLOCATING)(function))


def in_place_jitable(function: Function) -> Function:
    """Register `function` as a `jitable` that allocates no arrays."""
    return cast(Function, register_jitable(**IN_PLACE)(function))
