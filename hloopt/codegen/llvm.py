"""The calls into llvmlite, which is imported when the first of them is made."""

from __future__ import annotations

import ctypes
import itertools
import weakref
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, cached_property, lru_cache
from typing import TYPE_CHECKING, Any

from hloopt.ir import UnsupportedError

if TYPE_CHECKING:
    from hloopt.codegen.targets import Target

_LIBRARIES_PER_JIT = 32
_library_numbers = itertools.count()


@cache
def _binding() -> Any:
    import llvmlite.binding as binding

    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    return binding


@cache
def host() -> tuple[str, str, str]:
    """This machine's triple, processor and features."""
    binding = _binding()
    features = binding.get_host_cpu_features().flatten()
    return binding.get_process_triple(), binding.get_host_cpu_name(), features


def _new_machine(triple: str, cpu: str, features: str, level: int) -> Any:
    target = _binding().Target.from_triple(triple)
    return target.create_target_machine(cpu, features, opt=level, reloc="pic", codemodel="small")


_machine = cache(_new_machine)
"""For calls under llvmlite's lock."""
_idle_machines: defaultdict[tuple[str, str, str, int], list[Any]] = defaultdict(list)
"""For calls without it, each of which needs one to itself."""


def _parse(definitions: str, machine: Any) -> Any:
    binding = _binding()
    module = binding.parse_assembly(_with_header(definitions, machine), binding.create_context())
    module.verify()
    return module


def _with_header(definitions: str, machine: Any) -> str:
    layout, triple = machine.target_data, machine.triple
    return f'target datalayout = "{layout}"\ntarget triple = "{triple}"\n\n{definitions}'


def set_options(*options: str) -> None:
    """They hold for the rest of the process."""
    for option in options:
        _binding().set_option("hloopt", option)


def _pass_builder(machine: Any, level: int = 2) -> Any:
    binding = _binding()
    return binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(level))


def _run_and_free(manager: Any, module: Any, builder: Any) -> None:
    try:
        manager.run(module, builder)
    finally:
        # llvmlite 0.50 never frees a module's pass manager: the wrong base class disposes of it.
        _binding().NewPassManager._dispose(manager)
        manager.detach()


def run_passes(module: Any, machine: Any, *names: str) -> None:
    manager = _binding().create_new_module_pass_manager()
    for name in names:
        getattr(manager, f"add_{name}_pass")()
    _run_and_free(manager, module, _pass_builder(machine))


def run_default_pipeline(module: Any, machine: Any, level: int = 2) -> None:
    builder = _pass_builder(machine, level)
    _run_and_free(builder.getModulePassManager(), module, builder)


def link_library(module: Any, machine: Any, bitcode: bytes) -> None:
    """Link in the functions that `module` uses. Pruning first saves optimising the rest."""
    own = {function.name for function in module.functions if not function.is_declaration}
    library = _binding().parse_bitcode(bitcode, module._context)
    library.triple, library.data_layout = module.triple, module.data_layout
    module.link_in(library)
    for function in module.functions:
        if not function.is_declaration and function.name not in own:
            function.linkage = "internal"
    run_passes(module, machine, "global_dead_code_eliminate")


class Code:
    """One LLVM module on its way to machine code. Each step is taken when it is first needed."""

    def __init__(self, target: Target, definitions: str) -> None:
        self.target, self.definitions = target, definitions
        self._machine = _machine(target.triple, target.cpu, target.features, target.code_level)
        self.source = _with_header(definitions, self._machine)

    def _optimized(self) -> Any:
        # Code generation changes the module that it is given, so each use makes its own.
        module = _parse(self.definitions, self._machine)
        self.target.optimize(module, self._machine)
        return module

    @cached_property
    def optimized(self) -> str:
        return str(self._optimized())

    @cached_property
    def assembly(self) -> str:
        return str(self._machine.emit_assembly(self._optimized()))


class ObjectFile:
    """Functions on their way to machine code. Several files may `compile` at once, on threads."""

    def __init__(self, target: Target, definitions: str) -> None:
        key = target.triple, target.cpu, target.features, target.code_level
        self._idle = _idle_machines[key]
        try:
            self._machine = self._idle.pop()
        except IndexError:
            self._machine = _new_machine(*key)
        self._module = _parse(definitions, self._machine)
        target.optimize(self._module, self._machine)

    def compile(self) -> None:
        # llvmlite holds one lock around all calls. This one needs none, since no other thread has
        # its context or its machine, so it calls the C function inside the wrapper.
        emit = _binding().ffi.lib.LLVMPY_TargetMachineEmitToMemory._cfn
        self._error = _binding().ffi.OutputString()
        self._buffer = emit(self._machine, self._module, 1, self._error)
        self._idle.append(self._machine)

    def take_bytes(self) -> bytes:
        """The file, once it is compiled."""
        lib = _binding().ffi.lib
        self._module.close()
        if not self._buffer:
            raise UnsupportedError(f"LLVM cannot write code for this machine: {self._error}")
        size = lib.LLVMPY_GetBufferSize(self._buffer)
        data = ctypes.string_at(lib.LLVMPY_GetBufferStart(self._buffer), size)
        lib.LLVMPY_DisposeMemoryBuffer(self._buffer)
        return data


def load_for_host(definitions: str, *symbols: str, optimize: bool) -> Library:
    """Functions for this processor. Without `optimize` they are ready several times sooner."""
    machine = _machine(*host(), 2 * optimize)
    module = _parse(definitions, machine)
    if optimize:
        run_passes(module, machine, "sroa", "instruction_combine", "simplify_cfg")
    return Library([machine.emit_object(module)], symbols, {})


@lru_cache(maxsize=1)
def _jit(generation: int) -> Any:
    """A JIT keeps part of every library that it has linked, so only a few share one."""
    return _binding().create_lljit_compiler(use_jit_link=True, suppress_errors=True)


class Library:
    """Machine code linked into this process. Its `addresses` are valid for as long as it lives."""

    def __init__(
        self, object_files: Iterable[bytes], symbols: Sequence[str], imports: Mapping[str, int]
    ) -> None:
        """`symbols` are the functions whose addresses are wanted, and `imports` has the addresses
        of hloopt's own routines that they call."""
        number = next(_library_numbers)
        jit = _jit(number // _LIBRARIES_PER_JIT)
        builder = _binding().JITLibraryBuilder().add_current_process()
        for file in object_files:
            builder.add_object_img(file)
        for symbol in symbols:
            builder.export_symbol(symbol)
        for symbol, address in imports.items():
            builder.import_symbol(symbol, address)
        try:
            tracker = builder.link(jit, f"library{number}")
        except RuntimeError as error:  # a missing symbol, on which a call would have crashed
            raise UnsupportedError(f"cannot link the kernels on this machine: {error}") from None
        self.addresses: dict[str, int] = {symbol: tracker[symbol] for symbol in symbols}
        weakref.finalize(self, _unload, tracker, jit).atexit = False


def _unload(tracker: Any, jit: Any) -> None:
    """`jit` is passed so that it lives until now, which the garbage collector would not ensure."""
    tracker.close()
