"""A mistake in a plugin is reported at the line that ends with `# here`."""

import textwrap

import pytest

from hloopt.rewrite.plugins import unload_plugin

MODULE = """
    body { s = f32[4] parameter(0)  ROOT n = negate(s) }
    ENTRY main {
      x = f32[4] parameter(0)
      i = s32[2] parameter(1)
      c = f32[4] call(x), to_apply=body
      ROOT y = add(c, x)
    }
"""
START = """\
import networkx as nx
from hloopt import Builder, RuleSet, module_pass, ops
from hloopt.rewrite import find_pass
"""
RULE = 'rules = RuleSet("mine")\n@rules.rule(ops.Add)\ndef rule(op, b):\n'
PASS = '@module_pass("mine")\ndef mine(module):\n    entry = module.entry\n    b = Builder(entry)\n'
LATER = '\nentry.update(module.find("x"), name="renamed")'


def inside(head, body):
    return head + textwrap.indent(body, "    ") + "\n"


MISTAKES = {
    "SyntaxError": "def broken(:  # here\n",
    "No module named": "import no_such_module  # here\n",
    "no attribute 'Ad'": RULE.replace("ops.Add)", "ops.Ad)  # here") + "    pass\n",
    "AttributeError": inside(RULE, "x = op.lhs\nreturn x.shap  # here"),
    "positional argument": RULE.replace("Add)", "Add)  # here").replace(", b", "") + "    pass\n",
    "must be an instruction": inside(RULE, "x = b.negate(op.lhs)\nreturn b.add(x, 2)  # here"),
    "cannot build add": inside(RULE, "b.add(op.lhs, op.parent.parameters[1])  # here\nreturn"),
    "write shape.dims": inside(RULE, "return b.reshape(op.lhs, op.shape)  # here"),
    "use b.make(ops.Exp,": inside(RULE, "return b.exp(op.lhs)  # here"),
    "use b.make(ops.Tanh": inside(RULE, "return b.tanh(op.lhs)  # here"),
    "with a s32[2]": inside(RULE, "if op:\n    return op.parent.parameters[1]  # here\nreturn op"),
    "not an instruction": inside(RULE, "if op.lhs is op.rhs:\n    return op\nreturn 0  # here"),
    "invalid module: reshape": inside(
        RULE, "x = b.make(ops.Reshape, op.parent.parameters[1], shape=op.shape)  # here\n"
        "return b.negate(x)"
    ),
    "edited the module": inside(RULE, "op.parent.set_operand(op, 0, op.rhs)  # here\nreturn None"),
    "rules still firing": inside(RULE, "return b.add(op.rhs, op.lhs)  # here"),
    "NetworkXError": inside(PASS, "nx.ancestors(entry.graph, 'x')  # here"),
    "invalid module: add": inside(
        PASS, f"entry.set_operand(entry.root, 0, entry.parameters[1])  # here{LATER}"
    ),
    "invalid module: call": inside(
        PASS,
        'body = module.find("n").parent\nwrong = Builder(body).constant(1.0)\n'
        f"body.set_root(wrong)  # here{LATER}",
    ),
    "cycle": inside(PASS, f'entry.set_operand(module.find("c"), 0, entry.root)  # here{LATER}'),
    "in place": inside(PASS.replace('"mine")', '"mine")  # here'), "return module.copy()"),
    "KeyError": inside(
        'rules = find_pass("algsimp")\nRuleSet("mine")\n@rules.rule(ops.Call)\ndef added(op, b):\n',
        "return {}[op]  # here",
    ),
}  # fmt: skip


@pytest.fixture(autouse=True)
def module_file(write):
    write("m.hlo", MODULE)


@pytest.mark.parametrize("message", MISTAKES)
def test_the_error_starts_with_the_plugins_line(cli, write, message):
    text = START + MISTAKES[message]
    number = 1 + text[: text.index("# here")].count("\n")
    plugin = write("my.py", text)
    done = cli("m.hlo", "--plugin=my.py", "--passes=mine,algsimp")
    unload_plugin(plugin.resolve())
    first, shown, _ = done.err.splitlines()
    assert done.status == 1 and message in first, done.err
    assert first.startswith(f"my.py:{number}:") and shown.endswith("# here"), done.err


def test_a_file_that_the_plugin_imports_is_the_users_too(cli, write):
    write("blamed_helper.py", "def half(x):\n    return 1 / x\n")
    write("my.py", START + "import blamed_helper\n" + inside(RULE, "blamed_helper.half(0)"))
    assert (
        "blamed_helper.py:2:12: mine failed" in cli("m.hlo", "--plugin=my.py", "--passes=mine").err
    )


def test_a_report_that_shows_only_the_message_still_has_the_line(cli, write):
    write("my.py", START + inside(RULE, "return 0"))
    done = cli("m.hlo", "--plugin=my.py", "--passes=mine", "--check")
    assert "not an instruction or None, at my.py:7" in done.err
