"""Every command and every program that the README, docs/ and --help show does work."""

import os
import re
import shutil
import sysconfig
from pathlib import Path

import pytest

from hloopt.cli import COMMANDS
from tests.manual import readers_files
from tests.manual.shell import Shell

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SAVED_HLO = re.compile(r"as `(\S+\.hlo)`.*\n\n```hlo\n((?s:.*?))^```", re.M)
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.M | re.S)
FILE_NAME = re.compile(r"# (\S+\.py)\n")
# On these pages, each block of text is output, in which `...` stands for what is left out.
SHOWS_OUTPUT = {
    *("commands", "dumps", "example-passes", "hlo-opt", "input", "pipelines", "proving"),
    *("testing-a-pass", "tutorial", "verifier", "why", "writing-a-pass", "xla-cpu", "xla-gpu"),
}
PRINTS = {
    "slow-step.md": [
        "step.py:7   distances = ",
        "undonated-argument",
        "step.py:9 (was 8)",
        "dot_general contracts a sharded dimension",
    ],
    "README.md": ["matches the interpreter", ".visible .entry"],
    "tutorial.md": ["Counter({'written_out': 1})\n"],
    "collectives.md": ["the sort needs all of dimension 1", "from the argument up"],
    "recompiles.md": ["[shape] Compared with module 0: x: f32[32,64] -> f32[17,64]"],
    "diff.md": ["B minus A, by line", "hidden (argument)"],
    "meshes.md": ["reduce-scatter", "matches the interpreter"],
    "proving.md": ["the result was "],
    "debugging.md": ["is NaN", "from an infinity that", "my-pass/drop_abs changes the result"],
}


@pytest.fixture(scope="session")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("readers_files")
    readers_files.write_into(folder)
    return folder


@pytest.fixture
def shell(originals, tmp_path):
    shutil.copytree(originals, tmp_path, dirs_exist_ok=True)
    return Shell(tmp_path, os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]]))


def type_lines(shell, lines):
    needs_c = "libmy_device.so"
    return [shell.succeed(line) for line in lines if needs_c not in line or shutil.which("cc")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(shell, page):
    """A Python block under a file's name is saved; the others are one program. A name with a
    folder in it marks a quotation from the source."""
    printed, program = [], ""
    for name, text in SAVED_HLO.findall(page.read_text(encoding="utf-8")):
        (shell.folder / name).write_text(text, encoding="utf-8")
    for language, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "sh":
            printed += type_lines(shell, text.splitlines())
        elif not (named := FILE_NAME.match(text)):
            program += text
        elif "/" not in named[1]:
            (shell.folder / named[1]).write_text(text, encoding="utf-8")
    if program:
        (shell.folder / "page.py").write_text(program, encoding="utf-8")
        printed.append(shell.succeed("python page.py"))
    assert [text for text in PRINTS.get(page.name, []) if text not in "".join(printed)] == []
    if page.stem in SHOWS_OUTPUT:
        shown = "".join(re.findall(r"(?ms)^```text\n(.*?)^```", page.read_text(encoding="utf-8")))
        seen, pieces = without_figures(shell.transcript), re.split(r"\.\.\.|\n", shown)
        assert shown and [each for each in pieces if without_figures(each) not in seen] == []


def without_figures(text):
    """Times, sizes and the widths of columns vary."""
    return re.sub(r"-?\d[\d.]*(e-?\d+)?", "0", " ".join(text.split()))


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_the_examples_in_help(shell, command):
    text, examples = shell.succeed(f"hloopt {command} --help").split("\nexamples:\n")
    assert text.splitlines()[0].endswith("[options]")
    assert f"hloopt {command}" in examples
    type_lines(shell, examples.splitlines())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_command_hides_in_a_block_that_is_not_run(page):
    """But for the README's two, which install the project; `.ci/run` runs those."""
    others = BLOCK.sub("", page.read_text(encoding="utf-8"))
    blocks = "".join(re.findall(r"(?ms)^```\w*\n(.*?)^```", others))
    assert re.findall(r"(?m)^(?:\$ |hloopt [-\w]|python |XLA_FLAGS=).*", blocks) == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"))
    links = re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text)
    targets = [(page.parent / file if file else page, anchor) for file, anchor in links]
    assert [each for each in targets if not leads_somewhere(*each)] == []


def test_the_readme_leads_to_every_page():
    readme, *others = PAGES
    text = readme.read_text(encoding="utf-8")
    assert [page.name for page in others if f"(docs/{page.name}" not in text] == []


def leads_somewhere(file, anchor):
    if not (anchor and file.exists()):
        return file.exists()
    headings = re.findall(r"(?m)^#+ (.*)", file.read_text(encoding="utf-8"))
    return anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
