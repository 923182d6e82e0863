"""Makes the examples of `hloopt --explain` from the test cases, and two pages from docstrings.

Run `python -m tests.passes.reference` after changing a pass, a rule, or what passes can import.
"""

import re
from pathlib import Path

from hloopt.rewrite import RuleSet, all_passes, parse_pipeline
from hloopt.rewrite.explain import is_proved
from hloopt.rewrite.options import spell
from tests.manual import api_reference
from tests.passes.cases import all_outcomes

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "passes" / "hloopt_passes" / "examples.hlo"
REFERENCE = ROOT / "docs" / "passes.md"
MADE_BY = "Made by `python -m tests.passes.reference`."


def _title(theme):
    return theme.replace("_", " ").capitalize().replace("Cpu", "CPU").replace("Gpu", "GPU")


def built_in_passes():
    return [each for each in all_passes().values() if each.is_built_in]


def module_text(case):
    return re.sub(r"(?m)^\s*//.*\n", "", case.text).strip()


def _plainest_first(outcome):
    return len(outcome.execution.trace), len(module_text(outcome.case)), outcome.case.text


def examples_text():
    """For each pass and rule, the shortest case that shows it, if possible with that pass alone."""
    chosen = {}
    for each in sorted(all_outcomes(), key=_plainest_first):
        settings, trace = each.execution.settings, each.execution.trace
        stage, is_alone = trace[-1], len(trace) == 2
        if len(trace) < 2 or len(parse_pipeline(settings.passes).steps) != len(trace) - 1:
            continue
        if stage.changed and not settings.disable_rules:
            rules = stage.rule_counts if isinstance(all_passes()[stage.name], RuleSet) else ()
            call = settings.passes if is_alone and not settings.like else stage.call
            text = module_text(each.case) if is_alone else trace[-2].module.to_text().strip()
            for name in (stage.name, *(f"{stage.name}/{rule}" for rule in rules)):
                chosen.setdefault(name, (call + " --exact" * settings.exact, text))
    names = {}
    for name, example in sorted(chosen.items()):
        names.setdefault(example, []).append(name)
    parts = [
        f"// EXAMPLE: {' '.join(shown)}\n// PASSES: {flags}\n{text}\n"
        for (flags, text), shown in names.items()
    ]
    return "// -----\n".join([f"// {MADE_BY}\n", *parts])


def code(text):
    return (
        "`` " + text.replace("|", "\\|") + " ``"
        if "`" in text
        else "`" + text.replace("|", "\\|") + "`"
    )


def section(each):
    lines = [f"### {each.name}", "", each.doc, ""]
    if options := each.options.values():
        lines += ["| Option | Takes | Default |", "|---|---|---|"]
        lines += [f"| `{o.name}` | {o.type_name} | `{spell(o.default)}` |" for o in options]
        lines.append("")
    if isinstance(each, RuleSet):
        lines += ["| Rule | Rewrites |", "|---|---|"]
        for rule in each.rules.values():
            mark = " ‡" if rule.caveat else "" if rule.exact is True else " †"
            mark += " ✓" * is_proved(each, rule)
            caveat = f" (‡ {rule.caveat})" if rule.caveat else ""
            lines.append(f"| `{rule.name}`{mark} | {code(rule.summary)}{caveat} |")
        lines.append("")
    return lines


def reference_text():
    themes = {}
    for each in built_in_passes():
        themes.setdefault(each.python_module.split(".")[1], []).append(each)
    lines = [
        "# Passes",
        "",
        f"<!-- {MADE_BY} -->",
        "",
        "`hloopt --explain PASS` and `--explain PASS/RULE` print these entries with an example.",
        "Options are set as in `--passes='while_loop_unroller{factor=4}'`. The marks on rules:",
        "",
        "- † can change a floating-point result. `--exact` turns it off where it could.",
        "- ‡ is a [shortcut](rounding.md), which can change a value by more than rounding.",
        "  `--exact`, `shortcuts=false` and hloopt's own pipelines turn it off where it could.",
        "- ✓ is [proved right](proving.md#the-built-in-rules) on the modules of its tests,",
        "  wherever it claims to be exact.",
        "",
        "| Theme | Passes |",
        "|---|---|",
    ]
    for theme, members in sorted(themes.items()):
        links = ", ".join(f"[{each.name}](#{each.name.lower()})" for each in members)
        lines.append(f"| {_title(theme)} | {links} |")
    lines.append("")
    for theme, members in sorted(themes.items()):
        lines += [f"## {_title(theme)}", ""]
        lines += [line for each in members for line in section(each)]
    return "\n".join(lines)


if __name__ == "__main__":
    EXAMPLES.write_text(examples_text(), encoding="utf-8")
    REFERENCE.write_text(reference_text(), encoding="utf-8")
    api_reference.PAGE.write_text(api_reference.reference_text(), encoding="utf-8")
