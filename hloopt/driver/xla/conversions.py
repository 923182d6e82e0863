"""Conversions to and from HLO text. They call jaxlib, so run them with `in_child`."""

import io
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from hloopt.driver.xla.wrapped_ops import with_configs, with_fillers, without_fillers
from hloopt.text.protos import Schema

# An HloSnapshot holds an HloProto, which holds the HloModuleProto, each as its first field.
_WRAPPERS = 2
_WRAPPER = Schema(Wrapper="bytes inner = 1")
# A call of a function with symbolic shapes, which JAX resolves only when it compiles.
_POLYMORPHIC = b"@shape_assertion("
_DYNAMIC_MAIN = re.compile(rb"@main\([^\n]*?tensor<[\dx]*\?")


def proto_to_text(data: bytes) -> str:
    from jaxlib import _hlo

    failures: list[Exception] = []
    for candidate in _possible_modules(data):
        try:
            module = _hlo.HloModule.from_serialized_hlo_module_proto(with_fillers(candidate))
            return without_fillers(module_to_text(module))
        except RuntimeError as error:
            failures.append(error)
    reasons = "; ".join(dict.fromkeys(map(str, failures)))
    raise ValueError(f"it is no valid HloProto or HloModuleProto ({reasons})")


def protos_to_text(protos: Iterable[bytes]) -> list[str]:
    return list(map(proto_to_text, protos))


def _possible_modules(data: bytes) -> Iterator[bytes]:
    """The bytes that would be the HloModuleProto, for each message that the file may be."""
    from google.protobuf import message, proto

    yield data
    wrapper, inner = _WRAPPER["Wrapper"], data
    with suppress(message.DecodeError):
        for _ in range(_WRAPPERS):
            if inner := wrapper.FromString(inner).inner:
                yield inner
    # XLA dumps an HloUnoptimizedSnapshot after its length, and then its arguments' bytes.
    with suppress(message.DecodeError, ValueError, OverflowError, MemoryError):
        if (snapshot := proto.parse_length_prefixed(wrapper, io.BytesIO(data))) and snapshot.inner:
            yield snapshot.inner


def stablehlo_to_text(data: bytes) -> str:
    """From MLIR text, bytecode or a portable artifact."""
    from jaxlib import _jax

    if _POLYMORPHIC in data and not _DYNAMIC_MAIN.search(data):
        data = _jax.mlir.refine_polymorphic_shapes(
            data, validate_static_shapes=False, enable_shardy=True
        )
    computation = _jax.mlir.mlir_module_to_xla_computation(data, False, False)
    return module_to_text(computation.as_hlo_module())


def text_to_proto(text: str) -> bytes:
    from jaxlib import _hlo

    return bytes(_hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto())


def text_to_proto_and_back(text: str, wrapped: Mapping[str, bytes]) -> tuple[bytes, str]:
    """`wrapped` are the backend configs of the ops that run asynchronously."""
    proto = with_configs(text_to_proto(text), wrapped)
    return proto, proto_to_text(proto)


def text_to_stablehlo(text: str, devices: tuple[int, int], bytecode: bool) -> bytes:
    """`devices` counts the replicas and the partitions."""
    from jax.interpreters import mlir
    from jaxlib import _jax
    from jaxlib.mlir import ir

    # The import leaves MHLO's ops where StableHLO has none. Of those, the second step turns the
    # ones that XLA reads back, such as erf and topk, into custom calls.
    imported = _jax.mlir.hlo_to_stablehlo(text_to_proto(text))
    with mlir.make_ir_context():
        try:
            module = ir.Module.parse(_jax.mlir.mhlo_to_stablehlo(imported))
        except RuntimeError:
            _require_no_mhlo(ir.Module.parse(imported).operation)
            raise
        _require_no_mhlo(module.operation)
        for name, count in zip(("replicas", "partitions"), devices, strict=True):
            module.operation.attributes[f"mhlo.num_{name}"] = mlir.i32_attr(count)
        written = io.BytesIO()
        if bytecode:
            module.operation.write_bytecode(written)
        else:
            module.operation.print(file=written, binary=True, enable_debug_info=True)
    stablehlo_to_text(written.getvalue())  # raises for what XLA would not take back
    return written.getvalue()


def _require_no_mhlo(operation: Any) -> None:
    from jaxlib.mlir import ir

    lacking: set[str] = set()

    def visit(op: Any) -> Any:
        dialect, _, name = op.name.partition(".")
        if dialect == "mhlo" and name != "return":
            lacking.add(name)
        return ir.WalkResult.ADVANCE

    operation.walk(visit)
    if lacking:
        raise ValueError(f"StableHLO has no op for {', '.join(sorted(lacking))}")


def module_to_text(module: Any) -> str:
    from jaxlib import _hlo

    options = _hlo.HloPrintOptions()
    options.print_large_constants = True
    return str(module.to_string(options))
