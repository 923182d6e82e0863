"""Passes made of named rewrite rules."""

import inspect
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeVar

from hloopt.ir import HloError, Instruction, Module, did_you_mean
from hloopt.ops import Fusion
from hloopt.rewrite.blame import BUILT_IN, packages_with_passes
from hloopt.rewrite.context import current_context
from hloopt.rewrite.driver import Driver
from hloopt.rewrite.editing import Kinds
from hloopt.rewrite.options import Option, bind, options_of
from hloopt.rewrite.registry import Pass, find_pass, first_paragraph
from hloopt.rewrite.rule_index import BoundRule, RuleIndex
from hloopt.rewrite.sweeps import Lookahead, SweepDriver

RuleFunction = TypeVar("RuleFunction", bound=Callable[..., Instruction | None])
Guard = TypeVar("Guard", bound=Callable[..., bool])
ModuleFunction = TypeVar("ModuleFunction", bound=Callable[..., None])
Users = TypeVar("Users", bound=Callable[..., Iterable[Instruction]])
Exactness = bool | Callable[[Instruction], bool]

_SWEEPS = Option("sweeps", int, None)


@dataclass(frozen=True, eq=False)
class Rule:
    """One identity. Its function takes (op, builder) and returns op's replacement, or None."""

    name: str
    roots: tuple[type[Instruction], ...]
    function: Callable[..., Instruction | None]
    exact: Exactness
    caveat: str = ""
    unless: Callable[[Instruction], bool] | None = None
    own_layout: Callable[..., bool] | None = None
    of: Kinds = ()

    def is_exact_on(self, op: Instruction) -> bool:
        """Whether rewriting `op` leaves every result as it was, bit for bit."""
        return self.exact(op) if callable(self.exact) else self.exact

    def caveat_on(self, op: Instruction) -> str:
        """How rewriting `op` can change a value by more than rounding, or "" if it cannot."""
        if not self.caveat or self.is_exact_on(op) or (self.unless and self.unless(op)):
            return ""
        return self.caveat

    @property
    def doc(self) -> str:
        """Its function's docstring."""
        return inspect.cleandoc(self.function.__doc__ or "")

    @property
    def summary(self) -> str:
        """The first paragraph of its docstring, on one line."""
        return first_paragraph(self.doc)


class RuleSet(Pass):
    """A pass that applies its rules until none matches. The first that matches an op wins.

    With `revisit=False` each instruction of the input is tried once, and nothing that a rule
    builds is. Fused computations are left alone unless `into_fusions` is set.
    `shortcuts` declares that a rule calls `shortcut`; a rule's `caveat` implies it.
    """

    def __init__(
        self,
        name: str,
        doc: str = "",
        *,
        revisit: bool = True,
        into_fusions: bool = False,
        shortcuts: bool = False,
    ) -> None:
        super().__init__(name, doc, sys._getframe(1).f_globals.get("__name__", ""), shortcuts)
        self.rules: dict[str, Rule] = {}
        self._revisit = revisit
        self._into_fusions = into_fusions
        self._guards: list[Callable[..., bool]] = []
        self._steps: list[Callable[..., None]] = []
        self._lookaheads: list[Lookahead] = []

    def rule(
        self,
        *roots: type[Instruction],
        of: Kinds = (),
        exact: Exactness = True,
        caveat: str = "",
        unless: Callable[[Instruction], bool] | None = None,
        own_layout: Callable[..., bool] | None = None,
    ) -> Callable[[RuleFunction], RuleFunction]:
        """Add a rule for ops of these classes. Its keyword-only parameters are pass options.

        With `of`, it is tried only where an operand is of that class, or of one of those, which
        saves time on large modules.
        A rule builds a replacement and never edits existing instructions. `exact=False` marks
        one that can change a floating-point result; a function says on which ops it cannot.
        `caveat` says how it can change one by more than rounding, on the ops where it is not
        exact and `unless` does not hold. hloopt's own pipelines leave those ops alone.
        Where `own_layout` holds of an op, a new replacement keeps the layout that it was built in.
        """
        if not roots or not all(isinstance(root, type) for root in roots):
            raise TypeError(f"write @{self.name}.rule(Add), with the op classes that it matches")
        if caveat and exact is True:
            exact = False

        def add(function: RuleFunction) -> RuleFunction:
            name = function.__name__
            if (other := self.rules.get(name)) and other.function.__module__ != function.__module__:
                raise ValueError(f"{self.name} already has a rule named {name}")
            self.rules[name] = Rule(name, roots, function, exact, caveat, unless, own_layout, of)
            packages_with_passes.add(function.__module__.partition(".")[0])
            return function

        return add

    def ahead(
        self, root: type[Instruction], *rules: str, only: bool = False
    ) -> Callable[[Users], Users]:
        """Imitate an XLA pass that rewrites an op's users while it visits the op.

        The decorated function gets an op of the class `root`, and returns some of its users. The
        named `rules` are tried on those, after the rules defined so far were tried on the op. With
        `only`, they are tried at no other time. This adds the option `sweeps=N`, which makes N
        walks in XLA's order, and it has no effect without that option.
        """

        def add(users: Users) -> Users:
            after = frozenset(self.rules)
            self._lookaheads.append(Lookahead(root, users, frozenset(rules), after, only))
            return users

        return add

    def guard(self, function: Guard) -> Guard:
        """Add a function of (op, replacement) that vetoes a firing by returning false.

        It may have options.
        """
        self._guards.append(function)
        return function

    def then(self, function: ModuleFunction) -> ModuleFunction:
        """Add a step on the whole module, to run after the rules. It may have options."""
        self._steps.append(function)
        return function

    @property
    def runs_user_code(self) -> bool:
        return not all(each.__module__.startswith(BUILT_IN) for each in self._functions)

    @property
    def has_shortcuts(self) -> bool:
        return super().has_shortcuts or any(rule.caveat for rule in self.rules.values())

    @property
    def _functions(self) -> tuple[Callable[..., Any], ...]:
        return *self._guards, *(rule.function for rule in self.rules.values()), *self._steps

    def _own_options(self) -> dict[str, Option]:
        own = dict(option for each in self._functions for option in options_of(each).items())
        return own | ({_SWEEPS.name: _SWEEPS} if self._lookaheads else {})

    def run(self, module: Module, options: Mapping[str, Any]) -> None:
        context = current_context()
        enabled = tuple(self.rules.values())
        if disabled := context.disabled_rules:
            enabled = tuple(x for x in enabled if f"{self.name}/{x.name}" not in disabled)
        rules = _indexed(enabled, tuple(options.items()), context.exact)
        guards = [bind(guard, options) for guard in self._guards]

        def enters(fusion: Fusion) -> bool:
            # A custom fusion goes to a library that takes only certain ops.
            return self._into_fusions or (context.into_fusions and fusion.kind != "kCustom")

        if (sweeps := options.get(_SWEEPS.name)) is None:
            Driver(rules, guards, self._revisit, enters).run(module)
        else:
            SweepDriver(rules, guards, enters, self._lookaheads, sweeps).run(module)
        for step in self._steps:
            bind(step, options)(module)

    def forget(self, python_module: str) -> None:
        self.rules = {
            name: rule
            for name, rule in self.rules.items()
            if rule.function.__module__ != python_module
        }
        self._guards = [each for each in self._guards if each.__module__ != python_module]
        self._steps = [each for each in self._steps if each.__module__ != python_module]


@lru_cache(maxsize=256)
def _indexed(rules: tuple[Rule, ...], given: tuple[tuple[str, Any], ...], exact: bool) -> RuleIndex:
    options = dict(given)
    return RuleIndex(
        BoundRule(
            rule.name,
            rule.roots,
            rule.of,
            bind(rule.function, options),
            rule.exact if exact and callable(rule.exact) else None,
            rule.caveat_on,
            rule.own_layout and bind(rule.own_layout, options),
        )
        for rule in rules
        if rule.exact or not exact
    )


def find_rule(full_name: str) -> Rule:
    """The rule called PASS/RULE."""
    pass_name, slash, name = full_name.partition("/")
    if not slash:
        raise HloError(f"'{full_name}' names no rule: write PASS/RULE")
    owner = find_pass(pass_name)
    if not isinstance(owner, RuleSet):
        raise HloError(f"{pass_name} is not made of separate rules")
    if name not in owner.rules:
        raise HloError(f"{pass_name} has no rule '{name}'{did_you_mean(name, owner.rules)}")
    return owner.rules[name]
