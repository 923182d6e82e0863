import ctypes
import threading

import pytest

from hloopt.codegen import loader
from hloopt.codegen.targets.cpu import CpuTarget
from hloopt.codegen.value import I64
from hloopt.codegen.writer import Function, Unit

COUNT = 12


def chain(hint=""):
    """Functions f0, f1... of which each adds the byte of a table to what the one before gives."""
    unit = Unit()
    for n in range(COUNT):
        function = Function(unit, I64)
        before = function.effect(I64, 1, f"call i64 @f{n - 1}(){hint}") if n else function.index(0)
        byte = function.effect("i8", 1, f"load i8, ptr {unit.table(bytes([n]))}")
        function.leave(before + byte.resize(I64))
        function.finish(f"define i64 @f{n}() nounwind")
    return unit


def test_an_excerpt_declares_what_is_linked_and_copies_the_rest():
    text = chain().excerpt(["f3"], {"f1", "f3"})
    assert "define i64 @f3" in text and "define internal i64 @f2" in text
    assert "declare i64 @f1" in text and "@f0" not in text
    assert text.count("private constant") == 2


def test_an_excerpt_copies_what_is_to_be_inlined():
    assert "define internal i64 @f0" in chain(" alwaysinline").excerpt(["f1"], {"f0", "f1"})


@pytest.mark.parametrize("cores", [1, 3])
@pytest.mark.parametrize("hint", ["", " alwaysinline"])
def test_batches_call_each_other_and_leave_no_thread(monkeypatch, cores, hint):
    monkeypatch.setattr(loader, "usable_cores", lambda: cores)
    monkeypatch.setattr(loader, "_SMALLEST_BATCH", 1)
    loading = loader.Loader(CpuTarget.host(), chain(hint))
    for n in range(0, COUNT, 2):
        loading.hand_over()
        loading.add(f"f{n}")
    library = loading.finish(["f4", "f11"])
    results = [ctypes.CFUNCTYPE(ctypes.c_int64)(at)() for at in library.addresses.values()]
    assert results == [sum(range(5)), sum(range(12))]
    assert "hloopt-llvm" not in {thread.name for thread in threading.enumerate()}
