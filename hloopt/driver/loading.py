"""Modules from files of each format and from the shipped examples."""

import codecs
import os
import re
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path

from hloopt.ir import HloError, Module, did_you_mean
from hloopt.ir.errors import Source
from hloopt.ir.metadata import quote
from hloopt.text import parse
from hloopt.text.files import open_file, read_file, read_limited, suffix_of
from hloopt.text.logs import modules_in
from hloopt.text.lookalikes import MLIR_START

FORMATS = ("hlo", "txt", "pb", "stablehlo", "mhlo", "pbtxt")
"""The names of hlo-opt's `--format`. `txt` is `hlo`, and `mhlo` is `stablehlo`."""

_EXAMPLES = Path(__file__).parent.parent / "examples"
_BY_SUFFIX = {
    **dict.fromkeys((".pb", ".binpb"), "pb"),
    **dict.fromkeys((".mlir", ".mlirbc", ".stablehlo", ".mhlo"), "stablehlo"),
    **dict.fromkeys((".pbtxt", ".txtpb", ".textproto"), "pbtxt"),
}
_MLIR = re.compile(rb"ML\xefR|" + MLIR_START.encode())
# A proto starts with a tag and a length, and a text proto with a field's name.
_HLO_TEXT = re.compile(rb"(?:\s++|//.*+|```.*+)*+(?:HloModule|ENTRY|ROOT|%[\w.-]++) ")
_TEXT_PROTO = re.compile(
    rb"(?:\s++|#.*+|goo\.gle/debug\w++)*+"
    rb"(?:(?:hlo_module|hlo\s*+:?\s*+\{\s*+hlo_module)\s*+:?\s*+\{\s*+)?name: *+\""
)
_CONTROL_BYTE = re.compile(rb"[\0-\b\x0e-\x1a]")
_SNIFFED_BYTES = 1 << 16
SPLIT_LINE = re.compile(r"^[ \t]*// -----[ \t\r]*$", re.MULTILINE)
NO_HLO = re.compile(r"(?:\s++|//.*+)*+")


def load(path: str | os.PathLike[str], format: str | None = None) -> Module:
    """The module in a file, or `example:NAME`, not yet verified.

    By default its name or start gives its format.
    """
    name = os.fspath(path)
    if "\n" in name and not os.path.exists(name):
        raise HloError("hloopt.load takes the name of a file; hloopt.parse takes HLO text")
    return _parse(*_as_text(read_file(_path_of(name)), name, format))


def read_modules(
    source: str, *, format: str | None = None, split: bool = False
) -> Iterator[Module]:
    """The modules that a command's FILE names: a path, `-` or `example:NAME`.

    With `split`, a line `// -----` separates modules, and a log may hold several.
    """
    if source == "-":
        data, name = read_limited(sys.stdin.buffer, "<stdin>"), "<stdin>"
    else:
        data, name = read_file(_path_of(source)), source
    text, name = _as_text(data, name, format)
    whole = Source(name, text)
    parts = list(_split(whole)) if split else []
    for part in parts or [whole]:
        yield _parse(part.text, name, part.first_line)


def module_in_proto(data: bytes, name: str) -> Module:
    return _parse(*_as_text(data, name, "pb"))


def modules_in_protos(protos: list[bytes], name: str) -> Iterator[Module]:
    """Several at the cost of one child process."""
    from hloopt.driver.xla import conversions, in_child

    texts = in_child(f"reading {name}", conversions.protos_to_text, protos)
    return (_parse(text, f"{name} (as HLO)") for text in texts)


def _parse(text: str, name: str, first_line: int = 1) -> Module:
    module = parse(text, name, first_line)
    if module.config.frontend_attributes:
        from hloopt.driver.xla.header import restore_header

        restore_header(module)
    return module


def format_of(path: str) -> str:
    """The format of a module's file, by its name and its start; "" for what is no module."""
    try:
        with open_file(Path(path)) as file:
            start = file.read(_SNIFFED_BYTES).removeprefix(codecs.BOM_UTF8)
    except (OSError, EOFError, zlib.error):
        return ""
    format = _guess_format(start, path)
    return "" if format == "hlo" and _CONTROL_BYTE.search(start) else format


def _guess_format(data: bytes, name: str) -> str:
    if _HLO_TEXT.match(data):
        return "hlo"
    if _TEXT_PROTO.match(data):
        return "pbtxt"
    return "stablehlo" if _MLIR.match(data) else _BY_SUFFIX.get(suffix_of(name), "hlo")


def example_names() -> list[str]:
    return sorted(path.stem for path in _EXAMPLES.glob("*.hlo"))


def _path_of(source: str) -> Path:
    if not source.startswith("example:"):
        return Path(source)
    names, name = example_names(), source.removeprefix("example:").removesuffix(".hlo")
    if name not in names:
        hint = did_you_mean(name, names) or f"; the examples are {', '.join(names)}"
        raise HloError(f"there is no example named '{name}'{hint}")
    return _EXAMPLES / f"{name}.hlo"


def _as_text(data: bytes, name: str, format: str | None) -> tuple[str, str]:
    """HLO text, and a name for it that does not pass converted text off as the file."""
    data = data.removeprefix(codecs.BOM_UTF8)
    format = format or _guess_format(data, name)
    if format not in FORMATS:
        raise HloError(f"unknown format '{format}'; the formats are {', '.join(FORMATS)}")
    if format in ("hlo", "txt"):
        # XLA's strings are bytes, so those that are not UTF-8 are carried along.
        return data.decode(errors="surrogateescape"), name
    if not data:
        raise HloError(f"{name} is empty")
    from hloopt.driver.xla import conversions, in_child

    if format == "pbtxt":
        from hloopt.driver.xla.protos import serialize_text_proto

        data, format = serialize_text_proto(data.decode(errors="replace"), name), "pb"
    convert = conversions.proto_to_text if format == "pb" else conversions.stablehlo_to_text
    text = in_child(f"reading {name}", convert, data)
    # An op with no location of its own gets its line in the MLIR text, whose name XLA takes as "-".
    return text.replace('source_file="-"', f"source_file={quote(name)}"), f"{name} (as HLO)"


def _split(whole: Source) -> Iterator[Source]:
    """Without the parts that hold only comments."""
    first_line = 1
    for part in SPLIT_LINE.split(whole.text):
        if not NO_HLO.fullmatch(part):
            yield from modules_in(Source(whole.name, part, first_line))
        first_line += part.count("\n")
