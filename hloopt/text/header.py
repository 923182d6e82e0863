"""The `HloModule` line and the stack-frame tables below it."""

import dataclasses
import re
from collections.abc import Callable
from typing import Any

from hloopt.ir import Alias, Donor, Module, ModuleConfig, Signature
from hloopt.ir.metadata import FileLocation, StackFrame, StackFrames, quote
from hloopt.ir.shape import join_with_indices
from hloopt.text.annotations import read_frontend_attributes, write_frontend_attributes
from hloopt.text.cursor import Cursor
from hloopt.text.shapes import read_shape
from hloopt.text.spelling import reject_typo
from hloopt.text.values import NOTATIONS, Notation, read_buffer, write_ints

_MODULE_NAME = re.compile(r'%?((?:[^\s,:\[{}/"]++|\[[^\]\s]*+\])++)')
_NOT_IN_NAMES = re.compile(r"^[^A-Za-z_]|[^A-Za-z0-9_.\-]")
_NO_NAME = re.compile(r"[ \t]*+(?:,|\n\s*+(?:ENTRY\s|FileNames\s|(?:\S++ ++)?[({]))")
_LAST_COMMA = re.compile(r"[ \t]*+\n(?!\s*+(?://|[\w-]++\s*+=))")
_ROW_ID = re.compile(r"[0-9]{1,18}(?![\w.])")
_PLAIN_ALIAS = re.compile(r"\{([0-9]{1,9})\}: \(([0-9]{1,9}), \{\}, (may|must)-alias\)")
_PLAIN_RECORD = re.compile(r"\{((?:[a-z_]++=[0-9]{1,9}+ ?+)++)\}")
_PRINTED_FIRST = ("alias_passthrough_params",)
_CARRIED = (*_PRINTED_FIRST, "origin_recovery_table", "debug_attributes")


def _read_alias(cursor: Cursor) -> Alias:
    if plain := cursor.match(_PLAIN_ALIAS):  # a training step has thousands
        return Alias((int(plain[1]),), int(plain[2]), (), plain[3] == "must")
    output_index = cursor.integers()
    cursor.expect(":")
    parameter, index = read_buffer(cursor)
    must = cursor.accept(",") and cursor.word(("may-alias", "must-alias")) == "must-alias"
    cursor.expect(")")
    return Alias(output_index, parameter, index, must)


def _write_aliases(aliases: tuple[Alias, ...]) -> str:
    parts = (
        f"{write_ints(output)}: ({number}, {write_ints(index)}, {'must' if must else 'may'}-alias)"
        for output, number, index, must in sorted(aliases)
    )
    return f"{{ {', '.join(parts)} }}"


def _read_donor(cursor: Cursor) -> Donor:
    donor = Donor(*read_buffer(cursor))
    cursor.expect(")")
    return donor


def _write_donors(donors: tuple[Donor, ...]) -> str:
    return f"{{ {', '.join(f'({number}, {write_ints(at)})' for number, at in sorted(donors))} }}"


def _read_signature(cursor: Cursor) -> Signature:
    cursor.expect("{")
    if not cursor.sees("("):
        raise cursor.expected("'(' and the shapes of the parameters")
    parameters = read_shape(cursor).elements
    cursor.expect("->")
    result = read_shape(cursor)
    cursor.expect("}")
    return Signature(parameters, result)


def _write_signature(signature: Signature) -> str:
    parameters = join_with_indices(shape.text for shape in signature.parameters)
    return f"{{({parameters})->{signature.result}}}"


_FIELDS = {
    "is_scheduled": NOTATIONS["bool"],
    "input_output_alias": Notation(lambda at: at.items("{}", _read_alias), _write_aliases),
    "buffer_donor": Notation(lambda at: at.items("{}", _read_donor), _write_donors),
    "entry_computation_layout": Notation(_read_signature, _write_signature),
    "allow_spmd_sharding_propagation_to_parameters": NOTATIONS["bools"],
    "allow_spmd_sharding_propagation_to_output": NOTATIONS["bools"],
    "replica_count": NOTATIONS["int"],
    "num_partitions": NOTATIONS["int"],
    "frontend_attributes": Notation(read_frontend_attributes, write_frontend_attributes),
}


def read_module_name(cursor: Cursor) -> str:
    """What follows `HloModule`, made a valid name. A fingerprint has none."""
    if _NO_NAME.match(cursor.text, cursor.pos):
        return ""
    name = cursor.take(_MODULE_NAME, "the module's name")[1]
    cursor.accept(":")
    return _NOT_IN_NAMES.sub("_", name)


def read_config(cursor: Cursor) -> ModuleConfig:
    """The attributes after the module's name."""
    fields: dict[str, Any] = {}
    verbatim: dict[str, str] = {}
    while cursor.accept(","):
        if _LAST_COMMA.match(cursor.text, cursor.pos):
            break
        start = cursor.skip()
        name = cursor.key()
        if name in fields or name in verbatim:
            raise cursor.error(f"the attribute '{name}' is given twice", start)
        if name in _FIELDS:
            fields[name] = _FIELDS[name].read(cursor)
            continue
        if name not in _CARRIED:
            reject_typo(cursor, "module attribute", name, _FIELDS, start)
            cursor.warn_once(f"unknown module attribute '{name}': it is kept as it is", start)
        verbatim[name] = cursor.any_value()
    return ModuleConfig(**fields, verbatim=tuple(verbatim.items()))


def module_line(module: Module) -> str:
    config = dataclasses.replace(module.config, entry_computation_layout=module.signature)
    parts = [f"HloModule {module.name}"]
    for name, notation in _FIELDS.items():
        if name == "entry_computation_layout":
            parts += (f"{key}={text}" for key, text in config.verbatim if key in _PRINTED_FIRST)
        if (value := getattr(config, name)) not in (getattr(ModuleConfig, name), (False,)):
            parts.append(f"{name}={notation.write(value)}")
    parts += (f"{key}={text}" for key, text in config.verbatim if key not in _PRINTED_FIRST)
    return ", ".join(parts)


def _read_record(cursor: Cursor, names: tuple[str, ...]) -> list[int]:
    if plain := _PLAIN_RECORD.match(cursor.text, cursor.skip()):
        words = plain[1].replace("=", " ").split()
        if tuple(words[::2]) == names:
            cursor.pos = plain.end()
            return list(map(int, words[1::2]))
    cursor.expect("{")
    fields = dict.fromkeys(names, 0)
    while not cursor.accept("}"):
        name = cursor.word(names)
        cursor.expect("=")
        fields[name] = cursor.integer()
    return list(fields.values())


def _read_frame(cursor: Cursor) -> StackFrame:
    location, printed_parent = _read_record(cursor, StackFrame._fields)
    return StackFrame(location, printed_parent - 1)


def _write_record(record: FileLocation | StackFrame) -> str:
    return f"{{{' '.join(f'{name}={value}' for name, value in record._asdict().items())}}}"


_TABLES: dict[str, tuple[str, Callable[[Cursor], Any], Callable[[Any], str]]] = {
    "FileNames": ("file_names", Cursor.string, quote),
    "FunctionNames": ("function_names", Cursor.string, quote),
    "FileLocations": (
        "file_locations",
        lambda at: FileLocation(*_read_record(at, FileLocation._fields)),
        _write_record,
    ),
    "StackFrames": (
        "frames",
        _read_frame,
        lambda frame: _write_record(frame._replace(parent_frame_id=frame.parent_frame_id + 1)),
    ),
}


def read_stack_frames(cursor: Cursor) -> StackFrames:
    tables: dict[str, dict[int, Any]] = {}
    for heading, (name, read, _) in _TABLES.items():
        if cursor.accept_word(heading):
            rows = tables[name] = {}
            while row_id := cursor.match(_ROW_ID):
                rows[int(row_id[0])] = read(cursor)
    return StackFrames(**tables)


def stack_frame_lines(frames: StackFrames) -> list[str]:
    """Each table with an empty line before it and, after the last, one more."""
    if not any(getattr(frames, name) for name, _, _ in _TABLES.values()):
        return []
    lines = []
    for heading, (name, _, write) in _TABLES.items():
        rows = getattr(frames, name).items()
        lines += ["", heading, *(f"{row_id} {write(row)}" for row_id, row in rows)]
    return [*lines, ""]
