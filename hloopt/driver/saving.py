"""Writing to a file that the user named: in the format that its suffix says, or not at all."""

import gzip
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from hloopt.driver.loading import format_of
from hloopt.ir import HloError, Module
from hloopt.text.files import suffix_of
from hloopt.text.writing import write_whole

Destination = str | os.PathLike[str]


class _Format(NamedTuple):
    title: str
    suffixes: str
    """The first is the one to suggest."""
    advice: str = ""
    """For someone who gave one of these suffixes to something else."""


_FORMATS = {
    "text": _Format("plain text", ".txt .log"),
    "hlo": _Format("HLO text", ".hlo .hlotxt"),
    "pb": _Format("a binary proto", ".pb .binpb"),
    "pbtxt": _Format("a text proto", ".pbtxt .txtpb .textproto"),
    "stablehlo": _Format("StableHLO", ".mlir .stablehlo"),
    "mlirbc": _Format("StableHLO's bytecode", ".mlirbc"),
    "mhlo": _Format("MHLO", ".mhlo", "hloopt writes its successor, StableHLO"),
    "html": _Format("a web page", ".html .htm", "--stage=html or `hloopt graph` writes one"),
    "picture": _Format("a graph", ".svg .png .pdf .dot .gv .graphml", "`hloopt graph` writes one"),
    "llvm": _Format("LLVM IR", ".ll", "--stage=llvm writes it"),
    "ptx": _Format("PTX", ".ptx", "--stage=ptx writes it"),
    "asm": _Format("assembly", ".s .asm", "--stage=asm writes it"),
    "json": _Format("JSON", ".json"),
    "npz": _Format("a NumPy archive", ".npz", "`hloopt run` writes one"),
    "archive": _Format("an archive", ".zip .tar .tgz .xz .bz2 .zst .7z", "only .gz is written"),
    "other": _Format("another format", ".npy .py .csv .jpg .jpeg .o .so .bc .cubin .pkl .yaml"),
}
_BY_SUFFIX = {suffix: name for name, each in _FORMATS.items() for suffix in each.suffixes.split()}
_BINARY = ("pb", "mlirbc", "npz")
_BINARY_FORM = {"pbtxt": "pb", "stablehlo": "mlirbc"}


def check_output(destination: Destination, format: str, inputs: Iterable[str] = ()) -> None:
    """Refuse a name that says another format, that is an input in one, or that cannot be written.

    Call it before any work. `format` is a module's, or html, llvm, ptx, asm, json, npz or text. A
    suffix that says nothing goes with each, and so does `-`. `inputs` are the files that are read.
    """
    if (name := os.fspath(destination)) == "-":
        return
    path, written = Path(name), _FORMATS[format]
    named = _BY_SUFFIX.get(suffix_of(name), format)
    if named != format and (named != "text" or format in _BINARY):
        said = _FORMATS[named]
        raise HloError(
            f"the name {name} says {said.title}{f' ({said.advice})' if said.advice else ''}, "
            f"but this is {written.title}; end the name in {written.suffixes.split()[0]}"
        )
    for source in inputs:
        if is_same_file(path, source) and format_of(source) != format:
            raise HloError(f"{name} is the input, and {written.title} would replace it")
    if path.is_dir():
        raise HloError(f"cannot write {name}: it is a folder")
    if not path.parent.is_dir():
        raise HloError(f"cannot write {name}: there is no folder {path.parent}")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise HloError(f"cannot write {name}: Permission denied")


def is_same_file(destination: Destination, source: str) -> bool:
    return all(map(os.path.isfile, (destination, source))) and os.path.samefile(destination, source)


def module_format(destination: Destination, asked: str | None = None) -> str:
    """The format in which a module is saved under this name: hlo, pb, pbtxt, stablehlo or mlirbc.

    One that was `asked` for stands, unless the name says its binary form.
    """
    named = _BY_SUFFIX.get(suffix_of(os.fspath(destination)), "")
    if asked:
        return named if named == _BINARY_FORM[asked] else asked
    return named if named in (*_BINARY_FORM, *_BINARY_FORM.values()) else "hlo"


def check_module_output(
    destination: Destination, inputs: Iterable[str] = (), asked: str | None = None
) -> None:
    """`check_output`, for a module."""
    check_output(destination, format := module_format(destination, asked), inputs)
    if format != "hlo":
        from hloopt.driver.xla import require_extra

        require_extra(f"writing {_FORMATS[format].title}")


def encode_module(module: Module, format: str) -> bytes:
    """With all its constants, in a format that `module_format` gave."""
    if format == "hlo":
        return module.to_text().encode(errors="surrogateescape")
    from hloopt.driver.xla.protos import to_proto, to_text_proto
    from hloopt.driver.xla.stablehlo import to_stablehlo

    if format in ("stablehlo", "mlirbc"):
        return to_stablehlo(module, bytecode=format == "mlirbc")
    return to_proto(module) if format == "pb" else to_text_proto(module).encode()


def save_module(module: Module, destination: Destination) -> None:
    """Write a module with all its constants, in the format that the name says."""
    check_module_output(destination)
    save(encode_module(module, module_format(destination)), destination)


def save(content: str | bytes, destination: Destination) -> None:
    """Write a file whole or not at all, compressed if its name ends in `.gz`."""
    path = Path(destination)
    data = content.encode(errors="surrogateescape") if isinstance(content, str) else content
    write_whole(path, gzip.compress(data, 6, mtime=0) if path.suffix.lower() == ".gz" else data)
