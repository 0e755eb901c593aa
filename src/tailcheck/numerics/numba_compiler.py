"""How kernels are compiled and cached. It depends on Numba's internals: review it when the version bound moves.

Numba's compiler objects have no type annotations, hence `Any`.
"""

import contextlib
import gc
import hashlib
import pickle
import sys
import uuid
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, ClassVar

import numba
import numpy as np
from llvmlite import binding
from numba.core import caching, codegen, compiler, config, serialize
from numba.misc.appdirs import AppDirs

from .cache_misses import report_cache_miss
from .source_hash import hash_module_sources

# Untyped views, so that the calls below need no `type: ignore` each.
_codegen: Any = codegen
_compiler: Any = compiler
_config: Any = config
_numba: Any = numba
_dumps: Callable[[object], bytes] = serialize.dumps

_UNUSED_PASSES = {"InlineClosureLikes", "NopythonRewrites"}  # kernels have no closures or array expressions


class _KernelCache(caching.NullCache):
    """One file per compiled signature, named by a hash of everything that the machine code depends on.

    Numba's own cache ignores changes to callees in other files, and raises if no directory is writable.
    """

    def __init__(self, function: Any) -> None:
        source = Path(function.__code__.co_filename)
        self._function = function
        self._name = f"{function.__module__}.{function.__name__.strip('<>')}"
        # Hashed at import: by the first call, the files may no longer hold the code that is running.
        self._source_hash = hash_module_sources(function.__module__, source)
        self._package_directory = source.parent / "__pycache__"

    def _list_directories(self) -> list[Path]:
        # No fallback to a temporary directory: entries are executable code, and other users could write there.
        if _config.CACHE_DIR:
            return [Path(_config.CACHE_DIR)]
        user_directory = Path(AppDirs("numba", False).user_cache_dir)  # type: ignore[no-untyped-call]
        return [self._package_directory, *([user_directory] if user_directory.is_absolute() else [])]

    def _get_file_name(self, signature: object, codegen: Any) -> str:
        closure = [_dumps(cell.cell_contents) for cell in self._function.__closure__ or ()]
        versions = numba.__version__, np.__version__, sys.implementation.cache_tag, _config.BOUNDSCHECK
        key = repr((self._function.__code__.co_firstlineno, closure, signature, codegen.magic_tuple(), versions))
        return f"{self._name}-{self._source_hash[:20]}-{hashlib.sha256(key.encode()).hexdigest()[:20]}.nbc"

    def load_overload(self, sig: object, target_context: Any) -> Any:
        target_context.refresh()
        file_name = self._get_file_name(sig, target_context.codegen())
        for directory in self._list_directories():
            with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):  # missing or truncated: a cache miss
                payload = pickle.loads((directory / file_name).read_bytes())
                return compiler.CompileResult._rebuild(target_context, *payload)  # type: ignore[no-untyped-call]
        report_cache_miss(self._name)
        return None

    def save_overload(self, sig: object, cres: Any) -> None:
        if cres.library.has_dynamic_globals:  # the code holds addresses of this process
            return
        file_name, payload = self._get_file_name(sig, cres.codegen), _dumps(cres._reduce())
        for directory in self._list_directories():
            temporary = directory / f"{uuid.uuid4().hex}.tmp"
            try:
                directory.mkdir(parents=True, exist_ok=True)
                temporary.write_bytes(payload)
                temporary.replace(directory / file_name)
                if directory == self._package_directory:  # other directories also serve other checkouts
                    self._remove_stale_entries()
                return
            except OSError:
                with contextlib.suppress(OSError):
                    temporary.unlink()

    def _remove_stale_entries(self) -> None:
        for path in self._package_directory.glob(f"{self._name}-*.nbc"):
            if self._source_hash[:20] not in path.name:
                path.unlink(missing_ok=True)


class _KernelLibrary(_codegen.JITCodeLibrary):  # type: ignore[misc]
    """Optimises once, after linking. Numba would first optimise each function on its own."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        # Numba's own preparation combines instructions while variables are still in memory, which is slow.
        preparation = binding.create_new_module_pass_manager()
        preparation.add_always_inliner_pass()
        preparation.add_sroa_pass()
        preparation.add_simplify_cfg_pass()
        preparation.add_loop_rotate_pass()
        preparation.run(self._final_module, self._codegen._pass_builder(opt=0))
        builder = self._codegen._pass_builder()
        builder.getModulePassManager().run(self._final_module, builder)


class _SubroutineLibrary(_KernelLibrary):
    """Only linked into kernels, so it needs no optimisation, machine code or environment of its own."""

    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        return None

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def _get_module_for_linking(self) -> Any:
        self._ensure_finalized()
        for function in self._final_module.functions:
            if not function.is_declaration and function.linkage == binding.Linkage.external:
                function.linkage = "linkonce_odr"  # so that a kernel drops it once it is inlined
        return self._final_module


class _CachingTypingContext:
    """Numba resolves each operator anew, on every round of inference, by trying all of its definitions."""

    _signatures: ClassVar[dict[Hashable, Any]] = {}

    def __init__(self, context: Any) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: Any, arguments: Sequence[Any], keywords: Any) -> Any:
        key = function, tuple(arguments), tuple(dict(keywords).items())
        if key not in self._signatures:
            self._signatures[key] = self._context.resolve_function_type(function, arguments, keywords)
        return self._signatures[key]


class _Compiler(_compiler.Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Callable[..., object]) -> Any:
        was_enabled = gc.isenabled()
        gc.disable()  # the compiler's many objects would set off collections of all of the user's
        try:
            return super().compile_extra(function)
        finally:
            if was_enabled:
                gc.enable()

    def define_pipelines(self) -> Any:
        state = self.state
        state.typingctx = _CachingTypingContext(state.typingctx)
        library_class = _SubroutineLibrary if state.flags.no_cpython_wrapper else _KernelLibrary
        state.library = library_class(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        [pipeline] = super().define_pipelines()
        pipeline.passes = [entry for entry in pipeline.passes if entry[0].__name__ not in _UNUSED_PASSES]
        pipeline.finalize()
        return [pipeline]


def compile_function(
    function: Callable[..., object], *, cache: bool, allocates: bool = False, **options: object
) -> Any:
    """Wrap `function` with `numba.njit(**options)`. With `cache`, its machine code is stored on disk if possible.

    Unless it `allocates` arrays, it counts no references, which would take time both to compile and to run.
    """
    options["_nrt"] = allocates
    dispatcher = _numba.njit(error_model="numpy", no_cfunc_wrapper=True, pipeline_class=_Compiler, **options)(function)
    if cache:
        with contextlib.suppress(OSError):  # without readable sources there is no cache key
            dispatcher._cache = _KernelCache(function)
    return dispatcher


def compile_for_types(kernel: Any, types: str) -> None:
    """Compile `kernel` for the argument types that `format_types` wrote, or load it from the cache."""
    kernel.compile(tuple(_parse_type(text) for text in types.split()))


def format_types(types: Iterable[Any]) -> str:
    """Scalars and C-ordered arrays, such as "int64 float32:2"."""
    return " ".join(f"{kind.dtype}:{kind.ndim}" if hasattr(kind, "ndim") else str(kind) for kind in types)


def _parse_type(text: str) -> Any:
    name, _, dimension_count = text.partition(":")
    scalar = _numba.from_dtype(np.dtype(name))
    return _numba.types.Array(scalar, int(dimension_count), "C") if dimension_count else scalar
