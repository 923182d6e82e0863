"""The table of a trace's passes that changed something."""

from __future__ import annotations

import html
from collections.abc import Container, Iterable, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hloopt.trace.stage import Stage, Trace

Passes = list[dict[str, Any]]

HEADINGS = ["stage", "pass", "ops before", "ops after", "time", "rules fired"]
ALIGNMENT = "><>>><"
GAP = " (or an earlier pass that was not dumped)"
"""What follows the name of a pass that gets the blame for a stage after a gap."""
RESULT = "after optimizations"
"""The name of a dump's last stage, which is no pass."""
CAVEAT = "can change a value"
_SHOWN_RULES = 3
_WITHOUT_RULES = {"differs": ["(the replay differs)"], "unavailable": ["(no replay)"]}


def is_undumped(stage: Stage) -> bool:
    """Whether it is only a dump's result, and stands for passes that the dump lacks."""
    return stage.name == RESULT and stage.follows_gap


def blame(stage: Stage, detail: str = "") -> str:
    """What made a stage's changes. `detail` follows the name of a known pass."""
    if is_undumped(stage):
        return "a pass that was not dumped"
    return stage.name + detail + GAP * stage.follows_gap


def changing_passes(
    trace: Trace, replays: bool = False, among: Container[int] | None = None
) -> Passes:
    """With `replays`, XLA's stages get the rules of hloopt's pass where it gives the same graph."""
    return [
        {
            "stage": position,
            "pass": stage.call,
            "pipeline": "/".join(scope.name for scope in stage.path),
            "before": trace[position - 1].instruction_count,
            "after": stage.instruction_count,
            "seconds": stage.seconds,
            **_account_of(trace, position, replays),
            "follows_gap": stage.follows_gap,
        }
        for position, stage in enumerate(trace)
        if stage.changed and (among is None or position in among)
    ]


def _account_of(trace: Trace, position: int, replays: bool) -> dict[str, Any]:
    """What a stage's pass fired and declined."""
    stage = trace[position]
    replay = stage.replay if replays else None
    # The parts of a pass share a replay, whose firings count once.
    is_repeated = replay and any(each.replayer is stage.replayer for each in trace[position + 1 :])
    fired = stage.explained if replay and not is_repeated else stage
    notes = () if is_repeated else replay.notes if replay else stage.notes
    return {
        "rules": dict(fired.rule_counts.most_common()),
        "caveats": fired.caveats,
        "declined": [
            {"instruction": n.instruction_name or None, "reason": n.reason} for n in notes
        ],
        "replay": replay and replay.verdict,
    }


def replay_lines(entries: Iterable[Mapping[str, Any]]) -> list[str]:
    verdicts = [entry["replay"] for entry in entries if entry["replay"]]
    if not verdicts:
        return []
    return [
        f"hloopt's own passes give XLA's graph at {verdicts.count('same')} of these "
        f"{len(verdicts)} stages, and the rules shown are theirs."
    ]


def table_row(entry: Mapping[str, Any]) -> list[str]:
    """A rule with a caveat comes first, with a star that `caveat_lines` explains."""
    caveats = entry["caveats"]
    counts = sorted(entry["rules"].items(), key=lambda each: each[0] not in caveats)
    rules = [f"{rule}{'*' * (rule in caveats)} x{count}" for rule, count in counts]
    if len(rules) > _SHOWN_RULES + 1:
        rules[_SHOWN_RULES:] = [f"{len(rules) - _SHOWN_RULES} more"]
    rules = rules or _WITHOUT_RULES.get(entry["replay"], [])
    time = "" if entry["seconds"] is None else f"{entry['seconds'] * 1000:.1f} ms"
    name = entry["pass"] + GAP * entry["follows_gap"]
    sizes = str(entry["before"]), str(entry["after"])
    return [str(entry["stage"]), name, *sizes, time, ", ".join(rules)]


def caveat_lines(entries: Iterable[Mapping[str, Any]]) -> list[str]:
    found = (each for entry in entries for each in entry["caveats"].items())
    return [f"* {rule} {CAVEAT}: {caveat}" for rule, caveat in dict.fromkeys(found)]


def notebook_html(trace: Trace) -> str:
    def row(tag: str, cells: list[str]) -> str:
        sides = ("left" if side == "<" else "right" for side in ALIGNMENT)
        pairs = zip(sides, map(html.escape, cells), strict=True)
        return "<tr>" + "".join(f'<{tag} style="text-align:{s}">{c}</{tag}>' for s, c in pairs)

    entries = changing_passes(trace)
    rows = [row("th", HEADINGS), *(row("td", table_row(entry)) for entry in entries)]
    caption = f"{len(entries)} of {len(trace) - 1} passes changed the module"
    notes = [*caveat_lines(entries), *([str(trace.error)] if trace.error else [])]
    below = "".join(f"<pre>{html.escape(note)}</pre>" for note in notes)
    return f"<table><caption>{caption}</caption>{''.join(rows)}</table>{below}"
