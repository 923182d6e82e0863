"""Passes by name: the built-in ones, those of installed packages, and plugin files."""

import glob
import importlib
import inspect
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any, TypeVar

from hloopt.ir import HloError, Module, did_you_mean
from hloopt.rewrite.blame import BUILT_IN, blame, load_error, packages_with_passes
from hloopt.rewrite.options import SHORTCUTS, Option, bind, options_of

ENTRY_POINT_GROUP = "hloopt.passes"
PLUGIN_PREFIX = "hloopt_plugin_"
_WHERE_PASSES_ARE = "`hloopt --list-passes` lists them, and --plugin FILE loads your own."

Function = TypeVar("Function", bound=Callable[..., None])


class UnknownPassError(HloError):
    """The error for a name that no pass has."""


class Pass(ABC):
    """A named transformation of a module. Creating one registers it."""

    def __init__(self, name: str, doc: str, python_module: str, shortcuts: bool = False) -> None:
        if not name or name == "fix" or set(name) & set(" ,(){}=/\\"):
            raise ValueError(f"'{name}' cannot name a pass: use letters, digits, '-', '_' and '.'")
        if (other := _passes.get(name)) and other.python_module != python_module:
            raise ValueError(f"{_home(other)} already has a pass named '{name}'")
        self.name = name
        self.doc = inspect.cleandoc(doc)
        self.python_module: str = python_module
        self._declares_shortcuts = shortcuts
        _passes[name] = self
        packages_with_passes.add(python_module.partition(".")[0])

    def __repr__(self) -> str:
        return f"<pass {self.name}>"

    @property
    def summary(self) -> str:
        """The first paragraph of its documentation, on one line."""
        return first_paragraph(self.doc)

    @property
    def is_built_in(self) -> bool:
        """Whether it ships with hloopt."""
        return self.python_module.partition(".")[0] == BUILT_IN

    @property
    def runs_user_code(self) -> bool:
        """Whether it, or a rule that was added to it, is not one of hloopt's own."""
        return not self.is_built_in

    @property
    def has_shortcuts(self) -> bool:
        """Whether some of its rewrites can change a value by more than rounding."""
        return self._declares_shortcuts

    @property
    def options(self) -> dict[str, Option]:
        """Its options by name, each with its type and its default."""
        return self._own_options() | ({SHORTCUTS.name: SHORTCUTS} if self.has_shortcuts else {})

    @abstractmethod
    def _own_options(self) -> dict[str, Option]: ...

    @abstractmethod
    def run(self, module: Module, options: Mapping[str, Any]) -> None:
        """Change `module` in place."""

    def forget(self, python_module: str) -> None:  # noqa: B027
        """Drop whatever that Python module added to this pass."""


def _home(definition: Pass) -> str:
    """Where a pass was defined, as its user knows the place."""
    name = definition.python_module
    if name.startswith(PLUGIN_PREFIX):
        return str(sys.modules[name].__file__)
    return "hloopt" if definition.is_built_in else name


def first_paragraph(doc: str) -> str:
    return " ".join(doc.partition("\n\n")[0].split())


class _ModulePass(Pass):
    def __init__(self, name: str, function: Callable[..., object], shortcuts: bool) -> None:
        super().__init__(name, function.__doc__ or "", function.__module__, shortcuts)
        self._function = function

    def _own_options(self) -> dict[str, Option]:
        return dict(options_of(self._function))

    def run(self, module: Module, options: Mapping[str, Any]) -> None:
        try:
            result = bind(self._function, options)(module)
            # XLA's habit of returning whether anything changed is harmless.
            if not (result is None or result is module or isinstance(result, int)):
                raise TypeError(
                    f"it returned a {type(result).__name__}, but a pass changes its module in place"
                )
        except TypeError as error:
            blame(error, self._function)
            raise


_passes: dict[str, Pass] = {}


def module_pass(name: str, *, shortcuts: bool = False) -> Callable[[Function], Function]:
    """Register a function that changes a whole module in place.

    Its docstring is the pass's help, and its keyword-only parameters are the options.
    `shortcuts` declares that it calls `shortcut`.
    """
    if not isinstance(name, str):
        raise TypeError('write @module_pass("name"), with the name that --passes will use')

    def register(function: Function) -> Function:
        _ModulePass(name, function, shortcuts)
        return function

    return register


def find_pass(name: str) -> Pass:
    """The pass of that name, or an `HloError` that suggests one."""
    if name in _passes:
        return _passes[name]
    # Importing a hundred passes to run one would slow every command, and so would reading the
    # entry points. So the built-in module or package that is named after the pass is tried first.
    stem = name.lower().replace("-", "_")
    _import(module for module in _modules_in(BUILT_IN) if stem in module.split("."))
    if name in _passes or name in all_passes():
        return _passes[name]
    if name.startswith("test-only-"):
        raise HloError(f"'{name}' exists only to test hlo-opt itself, and hloopt has no such pass")
    hint = did_you_mean(name, _passes).replace("; d", "D") or _WHERE_PASSES_ARE
    # The first sentence is hlo-opt's, which tests that were written for it look for.
    raise UnknownPassError(f"INVALID_ARGUMENT: Pass {name} not found. {hint}")


def all_passes() -> dict[str, Pass]:
    """Every pass, in order of name."""
    _import(_pass_modules())
    return dict(sorted(_passes.items()))


def _import(modules: Iterable[str]) -> None:
    for module in modules:
        try:
            importlib.import_module(module)
        except Exception as error:
            raise load_error(f"the passes of {module}", error) from error


@cache
def _pass_modules() -> list[str]:
    """The modules that entry points name, and every module in the packages that they name."""
    from importlib.metadata import entry_points  # slow to import

    roots = sorted({point.module for point in entry_points(group=ENTRY_POINT_GROUP)})
    return [module for root in roots for module in _modules_in(root)]


@cache
def _modules_in(root: str) -> list[str]:
    _import([root])
    modules = [root]
    for folder in getattr(sys.modules[root], "__path__", ()):
        for file in sorted(glob.glob("**/[!_]*.py", root_dir=folder, recursive=True)):
            modules.append(f"{root}.{file.removesuffix('.py').replace(os.sep, '.')}")
    return modules


def forget(python_module: str) -> None:
    """Drop the passes that a Python module defined, and the rules that it added to others."""
    for each in all_passes().values():
        each.forget(python_module)
        if each.python_module == python_module:
            del _passes[each.name]
