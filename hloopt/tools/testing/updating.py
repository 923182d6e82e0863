"""Writing a test file's CHECK lines."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from hloopt.ir import HloError
from hloopt.text.writing import write_whole
from hloopt.tools.testing.cases import BOM, Case, read_cases, read_text
from hloopt.tools.testing.check_lines import check_lines
from hloopt.tools.testing.outcomes import Outcome
from hloopt.tools.testing.runner import by_run_line, filecheck_of, match_checks


def update_file(path: Path, outcomes: Sequence[Outcome]) -> int:
    """Write CHECK lines for the cases that have none, or whose own do not match, and count those.

    A case that fails in any other way is left alone, so that a wrong result is never written down.
    """
    broken = {each.case for each in outcomes if not all(x.is_in_checks for x in each.failures)}
    stale = [each for each in _stale(outcomes) if each.case not in broken]
    if not stale:
        return 0
    text = read_text(path)
    lines = dict(enumerate(re.split(r"(?<=\n)", text.removeprefix(BOM)), 1))
    newline = "\r\n" if lines[1].endswith("\r\n") else "\n"
    added: dict[int, str] = defaultdict(str)
    for outcome, prefix in _with_prefixes(stale, outcomes):
        place = _remove_checks(outcome.case, prefix, lines)
        new = [*check_lines(outcome.output, prefix), *[""] * (place is None)]
        added[place or outcome.case.first_hlo_line] += "".join(line + newline for line in new)
    text = BOM * text.startswith(BOM) + "".join(added[at] + line for at, line in lines.items())
    _require_matching(read_cases(path, text), stale, outcomes)
    write_whole(path, text)
    return len({each.case for each in stale})


def _stale(outcomes: Sequence[Outcome]) -> Iterator[Outcome]:
    for group in by_run_line(outcomes):
        filecheck, unchecked, unmatched = filecheck_of(group[0]), [], []
        for outcome in group:
            try:
                checks = filecheck.checks(outcome.case)
            except HloError:
                unmatched.append(outcome)
                continue
            if checks and filecheck.match(checks, outcome.output):
                unmatched.append(outcome)
            elif not (checks or outcome.case.directives("UNCHANGED")):
                unchecked.append(outcome)
        # Lines that fail on their own case, in a file that passes, are written for several.
        if not unmatched or any(each.failures for each in group):
            yield from (each for each in (*unchecked, *unmatched) if each.output.strip())


def _with_prefixes(
    stale: Iterable[Outcome], outcomes: Sequence[Outcome]
) -> Iterator[tuple[Outcome, str]]:
    """Each with the prefix that it shares least. RUN lines that share one get one set of lines."""
    readers = Counter((each.case, prefix) for each in outcomes for prefix in each.prefixes)
    chosen = {}
    for outcome in stale:
        _, prefix = min((readers[outcome.case, each], each) for each in outcome.prefixes)
        chosen[outcome.case, prefix] = outcome, prefix
    return iter(chosen.values())


def _remove_checks(case: Case, prefix: str, lines: dict[int, str]) -> int | None:
    """Take them out of `lines`, and give the place of the first that stood before the module."""
    kinds = r"(?:-(?:DAG|COUNT-\d+|NOT|EMPTY|NEXT|SAME|LABEL))?(?:\{LITERAL\})?"
    directive = re.compile(rf"[ \t]*//[ \t]*{re.escape(prefix)}{kinds}:[^\r\n]*")
    emptied = []
    for number in case.lines.keys() & lines.keys():
        line = lines[number]
        # Two slashes in a string start no comment.
        code = re.match(r'(?:"(?:[^"\\]|\\.)*"|(?![ \t]*//).)*', line)
        if code and (found := directive.match(line, code.end())):
            lines[number] = code[0] + line[found.end() :] if code[0] else ""
            emptied += [number] * (not code[0])
    return min((each for each in emptied if each < case.first_hlo_line), default=None)


def _require_matching(
    cases: Sequence[Case], stale: Sequence[Outcome], outcomes: Sequence[Outcome]
) -> None:
    renewed = dict(zip(dict.fromkeys(each.case for each in outcomes), cases, strict=True))
    written = {each.case for each in stale}
    again = [replace(each, case=renewed[each.case], failures=[], notes=[]) for each in outcomes]
    for group in by_run_line(again):
        match_checks(group)
    for old, new in zip(outcomes, again, strict=True):
        if new.failures and (old.case in written or not old.failures):
            raise HloError(
                f"{old.case}: the file is left as it was, since new CHECK lines would not suit the "
                f"RUN line at line {old.run_line.line}; give it a --check-prefix of its own"
            )
