"""The documentation of a pass or a rule, with an example that is run to show its result."""

import re
import sys
from dataclasses import dataclass
from functools import cache
from importlib import resources

from hloopt.ir import HloError, Module, did_you_mean
from hloopt.rewrite import Pass, Rule, RuleSet, all_passes, find_pass, find_rule, run_passes
from hloopt.rewrite.options import spell
from hloopt.rewrite.runner import trace_firings
from hloopt.text import PrintOptions, parse, print_computation

EXAMPLES_FILE, PROVED_FILE = "examples.hlo", "proved.txt"
_PROVED = "On the modules of its tests, each exact rewrite is proved right for every input."
_EXAMPLE = re.compile(r"^// EXAMPLE: (.+)\n// PASSES: (.+)\n((?s:.*?))(?=^// -----$|\Z)", re.M)


@dataclass(frozen=True)
class Example:
    flags: str
    """The text of `--passes`, and `--exact` if it is needed."""
    text: str


def explain(name: str) -> str:
    """`name` is a pass, PASS/RULE, or the name of a rule that only one pass has."""
    if "/" not in name and name not in all_passes():
        name = _full_rule_name(name)
    pass_name, _, rule_name = name.partition("/")
    owner = find_pass(pass_name)
    if rule_name:
        rule = find_rule(name)
        sections = [name, rule.doc, exactness(rule), _PROVED * is_proved(owner, rule)]
    else:
        sections = [name, owner.doc, _options(owner), _rules(owner)]
    if example := _examples(owner.python_module.partition(".")[0]).get(name):
        sections += _before_and_after(example, rule_name)
    return "\n\n".join(filter(None, sections)) + "\n"


def _full_rule_name(name: str) -> str:
    sets = [each for each in all_passes().values() if isinstance(each, RuleSet)]
    found = [f"{each.name}/{name}" for each in sets if name in each.rules]
    if len(found) > 1:
        raise HloError(f"several passes have that rule: {', '.join(found)}")
    rules = [rule for each in sets for rule in each.rules]
    if not found and not did_you_mean(name, all_passes()) and (hint := did_you_mean(name, rules)):
        raise HloError(f"no pass or rule is named '{name}'{hint}")
    return found[0] if found else name


def exactness(rule: Rule) -> str:
    if rule.caveat:
        return f"It is a shortcut, which hloopt's own pipelines do not take: {rule.caveat}."
    if rule.exact is True:
        return ""
    where = " for those ops" if rule.exact else ""
    return f"It can change a floating-point result; --exact turns it off{where}."


def _options(owner: Pass) -> str:
    lines = [
        f"  {option.name}={spell(option.default)}  ({option.type_name})"
        for option in owner.options.values()
    ]
    return "\n".join(["Options, with their defaults:", *lines]) if lines else ""


def _rules(owner: Pass) -> str:
    if not isinstance(owner, RuleSet):
        return ""
    lines = [
        f"  {rule.name}{'' if rule.exact is True else ' *'}{' ✓' * is_proved(owner, rule)}: "
        f"{rule.summary}"
        for rule in owner.rules.values()
    ]
    proved = "; ✓ is proved on its tests" * any(is_proved(owner, x) for x in owner.rules.values())
    return "\n".join([f"Rules (* can change a floating-point result{proved}):", *lines])


def is_proved(owner: Pass, rule: Rule) -> bool:
    """Whether the package that holds the rule lists it as proved."""
    package = rule.function.__module__.partition(".")[0]
    return f"{owner.name}/{rule.name}" in _packaged(package, PROVED_FILE).split()


@cache
def _packaged(package: str, name: str) -> str:
    """The text of a file at the top of a package, if there is one."""
    if not hasattr(sys.modules.get(package), "__path__"):
        return ""
    file = resources.files(package) / name
    return file.read_text(encoding="utf-8") if file.is_file() else ""


@cache
def _examples(package: str) -> dict[str, Example]:
    found = _EXAMPLE.findall(_packaged(package, EXAMPLES_FILE))
    return {name: Example(flags, text) for names, flags, text in found for name in names.split()}


def _before_and_after(example: Example, rule: str) -> list[str]:
    """For a rule, the module on either side of its first firing."""
    passes = example.flags.removesuffix(" --exact")
    exact = passes != example.flags
    trace = run_passes(parse(example.text), passes, exact=exact)
    if rule:
        number = [firing.rule for firing in trace[1].firings].index(rule)
        trace = trace_firings(trace[0].module, passes, range(number, number + 1), exact=exact)
    title = "Before:" if rule else f"Before --passes='{passes}':"
    return [title, _show(trace[0].module), "After:", _show(trace[-1].module)]


def _show(module: Module) -> str:
    layouts = any(op.shape.without_layout() is not op.shape for op in module.instructions())
    options = PrintOptions(large_constants=True, layouts=layouts)
    texts = (print_computation(each, options).rstrip() for each in module.computations())
    return re.sub(r"(?m)^(?=.)", "  ", "\n\n".join(texts))
