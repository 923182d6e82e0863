"""Makes docs/api.md from the docstrings. `python -m tests.passes.reference` writes it."""

import ast
import importlib
import inspect
import re
import sys
from enum import Enum
from functools import cache
from itertools import pairwise
from pathlib import Path

from hloopt.ir import ElementType, Instruction
from hloopt.ir.declaration import REQUIRED, Attribute, Field

PAGE = Path(__file__).parents[2] / "docs" / "api.md"
PACKAGES = "hloopt.ir", "hloopt.ops", "hloopt.rewrite"
START = """\
# API reference

<!-- Made from the docstrings by `python -m tests.passes.reference`. -->

What a pass can import from [hloopt.ir](#hlooptir), [hloopt.ops](#hlooptops) and
[hloopt.rewrite](#hlooptrewrite). [Writing a pass](writing-a-pass.md) is the introduction;
the names that it shows stay compatible between releases.
"""
OPS = """\
### Op classes

`isinstance` and `match` take these classes. `Builder.make` takes operands by position, attributes
as keywords, and callees as `called=[...]`, in the order given here. Each name is also a field of
the instruction, and an op has whatever the class that it is a kind of has.

| Class | Opcode | Is a | Meaning | Operands; attributes; callees | Also has |
|---|---|---|---|---|---|"""


@cache
def statements(module_name):
    return ast.parse(inspect.getsource(sys.modules[module_name])).body


def definition(value):
    body = statements(value.__module__)
    return [node for node in body if getattr(node, "name", "") == value.__name__][-1]


def exports(package_name):
    """By name, without what it only hands on from another of the packages."""
    package = importlib.import_module(package_name)
    earlier = PACKAGES[: PACKAGES.index(package_name)]
    taken = {name for each in earlier for name in sys.modules[each].__all__}
    return {name: getattr(package, name) for name in sorted({*package.__all__} - taken)}


def is_op(value):
    return inspect.isclass(value) and Instruction in value.__mro__[1:]


def is_defined_here(value):
    return callable(value) and value.__module__.startswith("hloopt")


def text_of(node):
    return " ".join((ast.get_docstring(node) or "").split())


def cell(text):
    return text.replace("|", "\\|")


def decorators(node):
    return {ast.unparse(each) for each in node.decorator_list}


def signature(node, name=None):
    if decorators(node) & {"property", "cached_property"}:
        return f"{node.name}: {ast.unparse(node.returns)}"
    parameters = re.sub(r"^(self|cls)(, )?", "", ast.unparse(node.args))
    parameters = parameters.replace("=", " = ")
    result = (
        "" if name or ast.unparse(node.returns) == "None" else f" -> {ast.unparse(node.returns)}"
    )
    return f"{name or node.name}({parameters}){result}"


def methods(node):
    functions = (each for each in node.body if isinstance(each, ast.FunctionDef))
    return [each for each in functions if not each.name.startswith("_")]


def new_methods(kind):
    """Without those that only override what a base class has documented."""
    bases = [base for base in kind.__bases__ if is_defined_here(base)]
    return [x for x in methods(definition(kind)) if not any(hasattr(b, x.name) for b in bases)]


def assignments(body):
    """Each public name that these statements declare, its declaration, and the text below it."""
    for node, below in pairwise([*body, None]):
        is_text = isinstance(below, ast.Expr) and isinstance(below.value, ast.Constant)
        text = " ".join(below.value.value.split()) if is_text else ""
        match node:
            case ast.AnnAssign(ast.Name(name), annotation, value):
                kind = re.sub(r"^(?:ReadOnly|ClassVar)\[(.*)\]$", r"\1", ast.unparse(annotation))
                default = f" = {ast.unparse(value)}" if isinstance(value, ast.Constant) else ""
                declared = f"{name}: {kind}{default}"
            case ast.Assign([ast.Name(name) | ast.Attribute(ast.Name("self"), name)]):
                declared = name
            case ast.AnnAssign(ast.Attribute(ast.Name("self"), name), annotation):
                declared = f"{name}: {ast.unparse(annotation)}"
            case _:
                continue
        if not name.startswith("_"):
            yield name, declared, text


def class_section(kind):
    node = definition(kind)
    lines = [f"### {kind.__name__}", "", ast.get_docstring(node) or "", ""]
    makers = [x for x in node.body if getattr(x, "name", "") in ("__init__", "__new__")]
    on_self = [x for each in makers for x in each.body if ast.unparse(x).startswith("self.")]
    declared = [*assignments(node.body), *assignments(on_self)]
    if issubclass(kind, Enum):
        lines += [f"Members: {', '.join(f'`{each.name}`' for each in kind)}.", ""]
        declared, makers = [each for each in declared if each[0] not in kind.__members__], []
    if bare := [f"`{written}`" for _, written, text in declared if not text]:
        lines += [f"Fields: {', '.join(bare)}.", ""]
    rows = [
        (signature(each, kind.__name__), text_of(each) or "The constructor.") for each in makers
    ]
    rows += [(written, text) for _, written, text in declared if text]
    for each in new_methods(kind):
        is_static = decorators(each) & {"staticmethod", "classmethod"}
        rows.append((f"{kind.__name__}." * bool(is_static) + signature(each), text_of(each)))
    return lines + table("Member", rows)


def table(heading, rows):
    body = [f"| `{cell(name)}` | {cell(text)} |" for name, text in rows]
    return [f"| {heading} | Meaning |", "|---|---|", *body, ""] if rows else []


def op_row(kind):
    def attribute(each):
        if each.default is not REQUIRED:
            return f"{each.name}={'...' if len(repr(each.default)) > 16 else repr(each.default)}"
        choices = each.syntax.choices
        return f"{each.name} ({', '.join(choices)})" if choices else each.name

    bases = [each for each in kind.__mro__[::-1] if is_op(each)]
    members = {name: value for each in bases for name, value in vars(each).items()}
    written = {each.name for base in bases for each in methods(definition(base))}
    operands = [
        name
        for name, value in members.items()
        if isinstance(value, property) and name not in written and not name.startswith("_")
    ]
    fields = [each for each in members.values() if isinstance(each, Field)]
    attributes = [attribute(each) for each in kind.declared_attributes]
    callees = [each.name for each in fields if not isinstance(each, Attribute)]
    parts = (", ".join(each) for each in (operands, attributes, callees) if each)
    cells = (
        f"`{kind.__name__}`",
        f"`{vars(kind)['opcode']}`" if isinstance(vars(kind).get("opcode"), str) else "",
        ", ".join(base.__name__ for base in kind.__bases__),
        text_of(definition(kind)),
        "; ".join(f"`{each}`" for each in parts),
        ", ".join(f"`{each.name}`" for each in new_methods(kind)),
    )
    return f"| {' | '.join(map(cell, cells))} |"


def value_text(package_name, name):
    """The text below its assignment, in whichever of the package's modules that is."""
    homes = sorted(each for each in sys.modules if each.startswith(f"{package_name}."))
    found = (x for home in homes if hasattr(sys.modules[home], name) for x in every(home))
    return next((text for each, _, text in found if each == name and text), "")


def every(module_name):
    for node in statements(module_name):
        if isinstance(node, ast.If):
            yield from assignments(node.body)
    yield from assignments(statements(module_name))


def package_section(package_name):
    values = exports(package_name)
    defined = [each for each in values.values() if is_defined_here(each)]
    functions = [definition(each) for each in defined if not inspect.isclass(each)]
    types = [f"`{name}`" for name, each in values.items() if isinstance(each, ElementType)]
    others = [
        (name, value_text(package_name, name))
        for name, each in values.items()
        if not (is_defined_here(each) or isinstance(each, ElementType))
    ]
    lines = [f"## {package_name}", "", sys.modules[package_name].__doc__, ""]
    lines += table("Function", [(signature(each), text_of(each)) for each in functions])
    lines += table("Constant or type", others)
    lines += [f"These are members of `ElementType`: {', '.join(types)}.", ""] * bool(types)
    for kind in filter(inspect.isclass, defined):
        lines += [] if is_op(kind) else class_section(kind)
    if ops := [op_row(each) for each in defined if is_op(each)]:
        lines += [OPS, *ops, ""]
    return lines


def reference_text():
    return "\n".join([START, *(line for name in PACKAGES for line in package_section(name))])


def undocumented():
    for package_name in PACKAGES:
        for name, value in exports(package_name).items():
            if not is_defined_here(value):
                if not (isinstance(value, ElementType) or value_text(package_name, name)):
                    yield name
                continue
            node = definition(value)
            members = new_methods(value) if inspect.isclass(value) and not is_op(value) else ()
            if not ast.get_docstring(node):
                yield name
            yield from (f"{name}.{each.name}" for each in members if not ast.get_docstring(each))
