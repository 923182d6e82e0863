"""A change is caught also where it breaks an instruction that did not change."""

import pytest

import hloopt
from hloopt.ir import Metadata
from hloopt.ops.verifier import IncrementalVerifier
from hloopt.text import parse_shape

TEXT = """HloModule m, replica_count=2
inner {
  p = f32[2] parameter(0)
  small = f32[1] slice(p), slice={[0:1]}
  ROOT n = f32[2] negate(p)
}
ENTRY main {
  x = f32[2] parameter(0)
  wide = f32[2,1] reshape(x)
  absolute = f32[2,1] abs(wide)
  start = (f32[2], f32[2], u32[]) copy-start(x)
  done = f32[2] copy-done(start)
  all = f32[4] all-gather(x), dimensions={0}, replica_groups={{0,1}}
  called = f32[2] call(x), to_apply=inner
  ROOT sine = f32[2] sine(called)
}"""


def reshape_an_operand(module):
    module.entry.update(module.find("wide"), shape=parse_shape("f32[1,2]"))


def remove_a_user(module):
    module.entry.remove(module.find("done"))


def change_a_callees_result(module):
    module.find("small").parent.set_root(module.find("small"))


def change_the_devices(module):
    module.configure(replica_count=4)


def close_a_cycle(module):
    module.entry.replace_uses(module.find("x"), module.find("sine"), [module.find("called")])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (reshape_an_operand, "%absolute"),
        (remove_a_user, "%start"),
        (change_a_callees_result, "%called"),
        (change_the_devices, "%all"),
        (close_a_cycle, "cycle"),
    ],
)
def test_a_fault_is_found_after_a_harmless_change(change, message):
    module = hloopt.parse(TEXT)
    verifier = IncrementalVerifier(module)
    module.entry.update(module.find("absolute"), metadata=Metadata('op_name="abs"'))
    verifier.check(module, module.journal.take()[0])
    change(module)
    with pytest.raises(hloopt.HloError, match=message):
        verifier.check(module, module.journal.take()[0])


def test_a_bad_channel_is_found_among_collectives_that_differ_in_nothing_else():
    reduce = "  r{0} = f32[] all-reduce(x), channel_id={0}, replica_groups={{}}, to_apply=%sum\n"
    module = hloopt.parse(
        "sum { a = f32[] parameter(0)  b = f32[] parameter(1)  c = add(a, b) }\n"
        f"ENTRY main {{\n  x = f32[] parameter(0)\n{''.join(map(reduce.format, [1, 12, 0]))}}}"
    )
    assert [op.channel_id for op in module.find("x").users] == [1, 12, 0]
    with pytest.raises(hloopt.HloError, match="%r0: its channel_id must be positive"):
        hloopt.verify(module)
