import gzip
import importlib.util
import io
import os
import sys

import numpy as np
import pytest

import hloopt
from hloopt import to_proto
from hloopt.driver.loading import read_modules
from hloopt.driver.xla import in_child
from hloopt.text import limits

TEXT = """HloModule m
ENTRY main {
  ROOT c = f32[12] constant({-0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 0.1}), metadata={op_name="é"}
}
"""
PRINTED = hloopt.parse(TEXT).to_text(large_constants=True)
STABLEHLO = """// a comment
module @m {
  func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
    %y = stablehlo.tanh %x : tensor<2xf32>
    return %y : tensor<2xf32>
  }
}
"""


@pytest.fixture
def load(tmp_path):
    def load_bytes(name, data, format=None):
        (tmp_path / name).write_bytes(data)
        return hloopt.load(tmp_path / name, format).to_text(large_constants=True)

    return load_bytes


@pytest.fixture(scope="module")
def proto():
    pytest.importorskip("jaxlib")
    return to_proto(hloopt.parse(TEXT))


def test_text_as_it_is_saved(load):
    assert load("m.txt", TEXT.replace("\n", "\r\n").encode("utf-8-sig")) == PRINTED
    assert load("m.hlo.gz", gzip.compress(TEXT.encode())) == PRINTED
    assert 'op_name="\\351"' in load("m.hlo", TEXT.encode("latin-1"))


@pytest.mark.parametrize(
    "name, data, message",
    [
        ("m.hlo", TEXT.encode("utf-16"), "UTF-16"),
        ("m.hlo.gz", gzip.compress(TEXT.encode())[:30], "cannot read"),
        ("m.pbtxt", b"name: 'm'", "holds no module"),
        ("m.pb", b"", "empty"),
    ],
    ids=range(4),
)
def test_unreadable_files(load, name, data, message):
    with pytest.raises(hloopt.HloError, match=message):
        load(name, data)


def test_a_missing_file_or_a_folder(tmp_path):
    for path in (tmp_path / "none.hlo", tmp_path):
        with pytest.raises(hloopt.HloError, match="cannot read"):
            hloopt.load(path)


def test_text_in_the_place_of_a_name():
    with pytest.raises(hloopt.HloError, match=r"hloopt\.parse takes"):
        hloopt.load(TEXT)


def test_the_size_limit_holds_after_decompression(load, monkeypatch):
    monkeypatch.setattr(limits, "MAX_TEXT_BYTES", 1000)
    with pytest.raises(hloopt.HloError, match="limit"):
        load("m.hlo.gz", gzip.compress(b" " * 5000))


def test_standard_input_split_with_true_line_numbers(monkeypatch):
    text = f"// a title\n// -----\n{TEXT}// -----\r\n{TEXT.replace('f32', 'f33')}"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    modules = read_modules("-", split=True)
    assert next(modules).entry.root.location.line == 5
    with pytest.raises(hloopt.HloError, match="<stdin>:10:12"):
        next(modules)


def test_examples():
    assert next(read_modules("example:softmax")).source.name == "example:softmax"
    with pytest.raises(hloopt.HloError, match="did you mean 'softmax'"):
        next(read_modules("example:sofmax"))


def test_a_module_proto_keeps_every_constant(load, proto):
    assert load("m.bin", proto, "pb") == PRINTED


def test_a_compressed_hlo_proto(load, proto):
    assert 127 < len(proto) < 1 << 14
    wrapped = bytes([0x0A, len(proto) & 0x7F | 0x80, len(proto) >> 7]) + proto
    assert load("m.hlo.pb.gz", gzip.compress(wrapped)) == PRINTED


def test_a_truncated_proto(load, proto):
    with pytest.raises(hloopt.HloError, match="no valid HloProto"):
        load("m.pb", proto[:50])


def test_elided_constants_are_not_written():
    with pytest.raises(hloopt.HloError, match="xla_dump_large_constants"):
        to_proto(hloopt.parse("c = f32[99] constant({...})"))


def test_stablehlo_text_and_bytecode_are_known_by_their_start(load):
    mlir = pytest.importorskip("jaxlib._jax").mlir
    assert " tanh(" in load("m.txt", STABLEHLO.encode())
    assert " tanh(" in load("m.bin", mlir.serialize_portable_artifact(STABLEHLO, "1.0.0"))


def test_stablehlo_without_locations_points_into_its_own_file(tmp_path):
    pytest.importorskip("jaxlib")
    (tmp_path / "m").write_text(STABLEHLO.replace("module @m", "module"), encoding="utf-8-sig")
    module = hloopt.load(tmp_path / "m")
    assert str(module.call_stack(module.entry.root)[0]) == f"{tmp_path / 'm'}:4"


def test_from_jax():
    pytest.importorskip("jax")
    weights = np.arange(100, dtype=np.float32)
    module = hloopt.from_jax(lambda x, unused: x * weights, weights, weights)
    assert len(module.entry.parameters) == 2
    assert (module.entry.root.rhs.literal.array == weights).all()
    assert module.call_stack(module.entry.root)[0].file.endswith("test_loading.py")


def test_a_crash_stays_in_the_child():
    pytest.importorskip("jaxlib")
    with pytest.raises(hloopt.HloError, match="trying: XLA crashed: status 3"):
        in_child("trying", os._exit, 3)


def test_without_the_extra(load, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(
        hloopt.HloError, match=r"`xla` extra with: .* -m pip install 'jax>=[0-9.]+'$"
    ):
        load("m.mlir", STABLEHLO.encode())


def test_with_an_older_jax(load, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", {"jaxlib": "installed"}.get)
    with pytest.raises(hloopt.HloError, match="newer JAX"):
        load("m.mlir", STABLEHLO.encode())
