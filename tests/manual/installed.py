"""hloopt as installed with no extras and no Graphviz. Not collected with the other tests:

HLOOPT_VENV=path/to/venv pytest tests/manual/installed.py
"""

import os
from pathlib import Path

import pytest

import hloopt
from tests.manual.shell import Shell


@pytest.fixture
def shell(tmp_path):
    return Shell(tmp_path, str(Path(os.environ["HLOOPT_VENV"], "bin").resolve()))


@pytest.mark.parametrize(
    ("line", "printed"),
    [
        ("hloopt --version", f"hloopt {hloopt.__version__}\n"),
        ("hloopt example:softmax --passes=algsimp,dce", "ENTRY"),
        ("hloopt dump example:attention --html", "written to dumps/attention"),
        ("hloopt run example:attention", "matches the interpreter"),
        ("hloopt graph example:attention", "digraph"),
        ("hloopt tui example:softmax", "f32["),
        ("hloopt --explain algsimp/merge_transposes", "After:"),
    ],
)
def test_what_needs_no_extra(shell, line, printed):
    assert printed in shell.succeed(line)


@pytest.mark.parametrize(
    ("line", "extra"),
    [
        ("hloopt graph example:attention -o attention.svg", "render"),
        ("hloopt example:softmax -o softmax.pb", "xla"),
        ("echo 'module {}' > m.mlir; hloopt m.mlir", "xla"),
        ("hloopt dump example:softmax --engine=xla", "xla"),
        ("python -c 'import hloopt; hloopt.jax.jit'", "xla"),
        ("hloopt run example:softmax --platform=cuda", "cuda"),
    ],
)
def test_what_needs_an_extra_names_it(shell, line, extra):
    done = shell.run(line)
    assert done.returncode == 1 and f"`{extra}` extra" in done.stderr


@pytest.mark.parametrize("package", ["hloopt", "hloopt_passes"])
def test_the_package_is_the_installed_one_and_is_typed(shell, package):
    folder = Path(shell.succeed(f"python -c 'import {package} as p; print(*p.__path__)'").strip())
    assert "site-packages" in folder.parts and (folder / "py.typed").exists()
