"""Pipelines, and their text: `algsimp,fix(cse,dce),lowering(fusion{limit=4})`."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from hloopt.ir import HloError, did_you_mean
from hloopt.ir.errors import Source
from hloopt.rewrite.options import SHORTCUTS, Option, spell
from hloopt.rewrite.registry import Pass, UnknownPassError, find_pass

if TYPE_CHECKING:
    from hloopt.machine import Machine

DEFAULT_NAME = "transforms_pipeline"
"""What hlo-opt calls the pipeline of `--passes`, as its dump files show."""
IF_SHARDED = "if-sharded"
"""The name of a pipeline that runs only on a module that awaits partitioning."""
IF_COLLECTIVES = "if-collectives"
"""The name of a pipeline that runs only on a module with a collective."""
_FIX = "fix"
_MAX_NESTING = 50
_IN_BRACES = "an option of a pass is written PASS{OPTION=VALUE}"
_NO_OPTIONS = "none (an option is a keyword-only parameter with a default)"
_QUOTED = r'"(?:[^"\\]|\\.)*+"'
_STEP = re.compile(rf"([^\s,(){{}}]+)\s*(?:\{{((?:{_QUOTED}|[^{{}}])*+)\}}|(\())?")
_SEPARATORS = re.compile(r"[\s,]*")
_SETTING = re.compile(r'[\s,]*([\w-]+)\s*=\s*("(?:[^"\\]|\\.)*"|[^\s,]*)')


class RunSettings(NamedTuple):
    """The flags that a pipeline's text may start with, as in `gpu=a100,exact=true,algsimp`."""

    gpu: str | None = None
    exact: bool = False
    disable_rules: tuple[str, ...] = ()

    def items(self) -> list[str]:
        rules = [f"disable-rule={rule}" for rule in self.disable_rules]
        return [f"gpu={spell(self.gpu)}"] * bool(self.gpu) + ["exact=true"] * self.exact + rules

    def machine(self, otherwise: Machine | None) -> Machine | None:
        if not self.gpu:
            return otherwise
        from hloopt.machine import find_gpu  # most runs ask for no machine

        return find_gpu(self.gpu)


NO_SETTINGS = RunSettings()


@dataclass(frozen=True)
class PassCall:
    """A pass by name, with values for some of its options."""

    name: str
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def definition(self) -> Pass:
        """The pass that it names."""
        return find_pass(self.name)

    @property
    def takes_shortcuts(self) -> bool:
        """Whether it may change a value by more than rounding."""
        return self.options.get(SHORTCUTS.name, True) and self.definition.has_shortcuts

    def without_shortcuts(self) -> PassCall:
        """The same call, held to changing how results are rounded and nothing else."""
        if not self.takes_shortcuts:
            return self
        return PassCall(self.name, {**self.options, SHORTCUTS.name: False})

    def __str__(self) -> str:
        options = ",".join(f"{name}={spell(value)}" for name, value in self.options.items())
        return f"{self.name}{{{options}}}" if options else self.name


@dataclass(frozen=True)
class Pipeline:
    """Steps that run in order; with `fixed_point`, again until none changes anything."""

    name: str
    steps: tuple[PassCall | Pipeline, ...]
    fixed_point: bool = False
    settings: RunSettings = NO_SETTINGS
    """Those of the whole run, so only the outermost pipeline's count."""

    def __str__(self) -> str:
        """Text that `parse_pipeline` reads back, given the name."""
        steps = replace(self, name=DEFAULT_NAME).as_steps()
        return ",".join([*self.settings.items(), *(_text(step, "") for step in steps)])

    def to_text(self) -> str:
        """The text for `--passes`, with the pipeline's own name and a line for each pass."""
        return ",\n".join([*self.settings.items(), *(_text(x, "  ") for x in self.as_steps())])

    def as_steps(self) -> tuple[PassCall | Pipeline, ...]:
        """The steps that stand for it in another pipeline: itself, or its own if it is unnamed."""
        if self.name != DEFAULT_NAME:
            return (self,)
        return (replace(self, name=_FIX),) if self.fixed_point else self.steps

    def calls(self) -> Iterator[PassCall]:
        """Its passes in order, those of nested pipelines too."""
        for step in self.steps:
            yield from step.calls() if isinstance(step, Pipeline) else (step,)

    def names(self) -> set[str]:
        """Its own name, and those of the passes and pipelines in it."""
        inner = (step.names() if isinstance(step, Pipeline) else {step.name} for step in self.steps)
        return {self.name}.union(*inner)

    def without_shortcuts(self) -> Pipeline:
        """The same passes, held to changing how results are rounded and nothing else."""
        return replace(self, steps=tuple(step.without_shortcuts() for step in self.steps))

    def without(self, *names: str) -> Pipeline:
        """Less the passes and the nested pipelines of these names."""
        return self._filter(lambda step: step.name not in names, lambda step: True)

    def only(self, *names: str) -> Pipeline:
        """Just the passes of these names, and the whole of the pipelines of these names."""
        if self.name in names:
            return self
        return self._filter(
            lambda step: step.name in names or isinstance(step, Pipeline),
            lambda step: step.name not in names,
        )

    def _filter(
        self, keep: Callable[[PassCall | Pipeline], bool], enter: Callable[[Pipeline], bool]
    ) -> Pipeline:
        steps = (
            step._filter(keep, enter) if isinstance(step, Pipeline) and enter(step) else step
            for step in self.steps
            if keep(step)
        )
        return replace(self, steps=tuple(steps))


def _text(step: PassCall | Pipeline, indent: str) -> str:
    """Without an `indent`, on one line."""
    if isinstance(step, PassCall):
        return str(step)
    newline = "\n" * bool(indent)
    inner = f",{newline}".join(textwrap.indent(_text(x, indent), indent) for x in step.steps)
    text = f"({newline}{inner}{newline})"
    return step.name + (f"({_FIX}{text})" if step.fixed_point and step.name != _FIX else text)


def split_settings(text: str) -> tuple[RunSettings, str]:
    """The settings that a pipeline's text starts with, and the rest of it."""
    settings, position = NO_SETTINGS, 0
    while setting := _SETTING.match(text, position):
        key, value = setting.groups()
        if key == "gpu":
            settings = settings._replace(gpu=Option(key, str, "").read(value))
        elif key == "exact":
            settings = settings._replace(exact=Option(key, bool, False).read(value))
        elif key == "disable-rule":
            settings = settings._replace(disable_rules=(*settings.disable_rules, value))
        else:
            message = f"'{key}' is none of the settings gpu, exact and disable-rule; {_IN_BRACES}"
            raise HloError(message, Source("passes", text).locate(setting.start(1)))
        position = _skip_separators(text, setting.end())
    return settings, text[position:]


def parse_pipeline(
    text: str, name: str = DEFAULT_NAME, *, machine: Machine | None = None
) -> Pipeline:
    """The pipeline that a text of `--passes` describes.

    `NAME(...)` is a nested pipeline, and `fix(...)` one that runs to a fixed point. The name of a
    platform, or of a part of its pipeline, stands for those passes; `machine` says whose part.
    """
    settings, rest = split_settings(text)
    machine = settings.machine(machine)
    source = Source("passes", text)
    unclosed: list[tuple[str, int, list[PassCall | Pipeline]]] = [(name, 0, [])]
    position = len(text) - len(rest)
    try:
        while (position := _skip_separators(text, position)) < len(text):
            if text[position] == ")" and len(unclosed) > 1:
                inner_name, _, steps = unclosed.pop()
                unclosed[-1][2].append(_pipeline(inner_name, steps))
                position += 1
                continue
            if not (step := _STEP.match(text, position)):
                raise HloError(f"expected the name of a pass, not '{text[position]}'")
            if not step[3]:
                unclosed[-1][2].append(_named_step(step[1], step[2] or "", machine))
            elif len(unclosed) > _MAX_NESTING:
                raise HloError(f"pipelines nest more than {_MAX_NESTING} deep")
            else:
                unclosed.append((step[1], position, []))
            position = step.end()
        if len(unclosed) > 1:
            inner_name, position, _ = unclosed[-1]
            raise HloError(f"'{inner_name}(' is never closed")
    except HloError as error:
        raise HloError(error.message, source.locate(position)) from error.__cause__
    return replace(_pipeline(name, unclosed[0][2]), settings=settings)


def _skip_separators(text: str, position: int) -> int:
    gap = _SEPARATORS.match(text, position)
    return gap.end() if gap else position


def _pipeline(name: str, steps: list[PassCall | Pipeline]) -> Pipeline:
    match steps:
        case [Pipeline(fixed_point=True) as only] if only.name == _FIX:
            return replace(only, name=name)
    return Pipeline(name, tuple(steps), fixed_point=name == _FIX)


def _named_step(name: str, option_text: str, machine: Machine | None) -> PassCall | Pipeline:
    """A pass, or else one of the platforms' pipelines."""
    if "=" in name:
        raise HloError(f"settings of the run come before the first pass; {_IN_BRACES}")
    try:
        return _call(name, option_text)
    except UnknownPassError as unknown:
        from hloopt.rewrite.platforms import named_pipelines  # it reads its text with this module

        pipelines = named_pipelines(machine)
        if name not in pipelines:
            hint = did_you_mean(name, pipelines, cutoff=0.8)
            raise HloError(f"unknown pipeline '{name}'{hint}") if hint else unknown from None
    if option_text:
        raise HloError(f"the pipeline {name} takes no options; --print-pipeline gives text to edit")
    return pipelines[name]


def _call(name: str, option_text: str) -> PassCall:
    definition = find_pass(name)
    values = {}
    for setting in filter(str.strip, re.findall(rf"(?:{_QUOTED}|[^,])++", option_text)):
        key, equals, value = (part.strip() for part in setting.partition("="))
        options = definition.options
        if (option := options.get(key.replace("-", "_"))) is None:
            hint = did_you_mean(key, options) or f"; it has {', '.join(options) or _NO_OPTIONS}"
            raise HloError(f"{name} has no option '{key}'{hint}")
        values[option.name] = option.read(value if equals or option.type is not bool else "true")
    return PassCall(name, values)
