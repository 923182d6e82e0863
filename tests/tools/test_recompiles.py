import json

import pytest

from hloopt.tools.recompiles import list_compilations, listing

MESH = '{xla.sdy.meshes={mesh = #sdy.mesh<["a"=2, "b"=2]>}}'


def module(x="f32[8,4]{1,0}", scale="2", op="multiply", header="", name="x", extra="", line=3):
    return f"""HloModule jit_f, entry_computation_layout={{({x})->{x}}}{header}

ENTRY %main (x: {x}) -> {x} {{
  %x = {x} parameter(0){extra}, metadata={{op_name="{name}"}}
  %scale = {x.partition("[")[0]}[] constant({scale})
  %wide = {x} broadcast(%scale), dimensions={{}}
  ROOT %y = {x} {op}(%x, %wide), metadata={{source_file="f.py" source_line={line}}}
}}
"""


def sharded(spec):
    sharding = f'xla.sdy.sharding="#sdy.sharding<@mesh, [{spec}]>"'
    header = f", num_partitions=4, frontend_attributes={MESH}"
    return module(header=header, extra=f", frontend_attributes={{{sharding}}}")


@pytest.fixture
def listed(write, tmp_path):
    def run(*texts):
        for number, text in enumerate(texts):
            write(f"dump/module_{number:04}.jit_f.before_optimizations.txt", text)
        return list_compilations(tmp_path / "dump")

    return run


@pytest.mark.parametrize(
    ("second", "cause", "change"),
    [
        (module(x="f32[5,4]{1,0}"), "shape", "x: f32[8,4] -> f32[5,4]"),
        (module(x="bf16[8,4]{1,0}"), "type", "x: f32[8,4] -> bf16[8,4]"),
        (module(x="f32[8,4]{0,1}"), "layout", "x: f32[8,4]{1,0} -> f32[8,4]{0,1}"),
        (module(header=", buffer_donor={ (0, {}) }"), "donation", "x: now donated"),
        (module(name="state['w']"), "arguments", "new: state['w']; gone: x"),
        (module(scale="3"), "constant", "constant 2 -> 3 at f.py:3"),
        (module(op="add"), "body", "new: add at f.py:3; gone: multiply at f.py:3"),
        (module(line=9), "nothing", "the same program"),
        (module().replace("%wide", "%other"), "nothing", "the same program"),
        (
            module().replace("(%x, %wide)", "(%x, %x)"),
            "body",
            "the instructions are connected otherwise",
        ),
    ],
)
def test_each_cause(listed, second, cause, change):
    first, second = listed(module(), second)
    assert (first.change, first.signature) == (None, "(x: f32[8,4]) -> f32[8,4]")
    assert (second.causes, second.change, second.previous) == ([cause], change, 0)


def test_shardings_are_spelt_as_in_jax(listed):
    rows = listed(sharded(r"{\"a\"}, {}"), sharded(r"{}, {\"a\", \"b\"}"), module())
    assert rows[1].change == "x: P('a') -> P(None, ('a', 'b'))"
    assert rows[2].change == "x: P(None, ('a', 'b')) -> unspecified; devices: 4 -> 1"


def test_an_earlier_module_with_the_same_arguments_gives_the_cause(listed):
    ragged = module(x="f32[5,4]{1,0}")
    rows = listed(module(), ragged, module(scale="3"), ragged, module())
    assert [(row.twin, row.causes) for row in rows[2:]] == [
        (0, ["constant"]),
        (1, ["nothing"]),
        (0, ["nothing"]),
    ]
    assert rows[2].change.startswith("x: f32[5,4] -> f32[8,4]. But module 0 had")


def test_elided_constants_are_not_called_the_same(listed):
    text = module().replace("broadcast(%scale), dimensions={}", "constant({...})")
    assert listed(text, text)[1].causes == ["nothing", "unseen"]


def test_options_and_devices(listed, write):
    for number, (flag, device) in enumerate([("false", 0), ("true", 0), ("true", 1)]):
        prefix = f"dump/module_{number:04}.jit_f"
        write(f"{prefix}.debug_options", f'xla_dump_to: "d{number}"\nxla_fast: {flag}\n')
        write(f"{prefix}/compile_options.textproto", f"replica_device_ids: {device}\n")
    rows = listed(module(), module(), module())
    assert [row.change for row in rows] == [None, "options: xla_fast", "device 0 -> 1"]


def test_no_body_is_parsed_where_arguments_or_text_tell(listed, monkeypatch):
    monkeypatch.delattr(listing, "contents_of")
    rows = listed(module(), module(line=5), module(x="f32[5,4]{1,0}"))
    assert [row.causes for row in rows] == [[], ["nothing"], ["shape"]]


def test_a_file_that_is_cut_short_is_listed_and_passed_over(listed):
    rows = listed(module(), module()[:150], module(scale="3"))
    assert "cut short" in rows[1].error
    assert (rows[2].previous, rows[2].causes) == (0, ["constant"])


def test_a_module_without_a_signature_or_names(listed):
    text = "HloModule f\nENTRY e {{\n {0} = f32[{1}] parameter(0)\n ROOT y = f32[{1}] abs({0})\n}}"
    rows = listed(text.format("p.1", 4), text.format("p.7", 5))
    assert rows[1].signature == "(%p.7: f32[5]) -> f32[5]"
    assert rows[1].change == "%p.7: f32[4] -> f32[5]"


def test_the_headline_names_the_largest_function_before_single_ops(cli, write):
    small = "HloModule op\nENTRY e {{ x = f32[{}] parameter(0) }}"
    modules = [(f"jit_op{n // 3}", small.format(n + 1)) for n in range(15)]
    modules += [("jit_step", module(scale=scale)) for scale in "23"]
    for number, (name, text) in enumerate(modules):
        write(f"dump/module_{number:04}.{name}.before_optimizations.txt", text)
    assert "compiled more than once: jit_step (2 times), jit_op" in cli("ls", "dump").out


def test_the_command(cli, listed):
    listed(module(), module(scale="3"))
    text = cli("ls", "dump").out
    assert "[constant] Compared with module 0: constant 2 -> 3" in text
    assert "compiled more than once: jit_f (2 times)" in text and "static argument" in text
    rows = json.loads(cli("ls", "dump", "--json").out)["rows"]
    assert [(row["id"], row["name"], row["change"]) for row in rows] == [
        (0, "jit_f", None),
        (1, "jit_f", "constant 2 -> 3 at f.py:3"),
    ]
    assert "holds no HLO dump" in cli("ls", ".").err
    assert "has no module 'jit_g'" in cli("ls", "dump", "--module=jit_g").err


def test_real_compilations(tmp_path):
    jax = pytest.importorskip("jax")
    import numpy as np

    def scaled(x, scale, rows):
        return (x[:rows] * scale).astype(x.dtype)

    x = np.ones((8, 4), jax.numpy.bfloat16)
    for scale, rows in [(0.5, 8), (np.float32(0.5), 8), (np.float32(0.5), 4)]:
        lowered = jax.jit(scaled, static_argnums=2).lower(x, scale, rows)
        lowered.compile({"xla_dump_to": str(tmp_path)})
    rows = list_compilations(tmp_path)
    assert rows[1].change == "scale: weakly typed in only one"
    assert rows[2].change.startswith("a result: bf16[8,4] -> bf16[4,4]; new: slice at ")
    assert rows[0].traced_at.function == "test_real_compilations"
