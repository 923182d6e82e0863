from typing import Literal

import pytest

import hloopt
from hloopt import RuleSet, run_passes
from hloopt.ir import S32, ElementType
from hloopt.ops import Abs, Add, Negate, Sin
from hloopt.rewrite import on_integers, trace_firings


def chain(*opcodes, shape="f32[2]"):
    lines = [f"v{i + 1} = {shape} {opcode}(v{i})" for i, opcode in enumerate(opcodes)]
    return hloopt.parse(f"ENTRY main {{\nv0 = {shape} parameter(0)\n" + "\n".join(lines) + "\n}")


def opcodes(trace):
    return [op.opcode for op in trace[-1].module.entry.post_order()[1:]]


@pytest.fixture
def rules():
    rules = RuleSet("test", "For tests.")

    @rules.rule(Negate, exact=on_integers)
    def double_negation(op, b):
        match op:
            case Negate(Negate(x)):
                return x

    return rules


def test_rules_run_until_none_matches_and_are_counted(rules):
    @rules.rule(Abs)
    def abs_to_negate(op, b):
        return b.negate(op.operand)

    trace = run_passes(chain("negate", "abs", "abs", "abs", "sine"), "test")
    assert opcodes(trace) == ["sine"]
    assert trace[1].rule_counts == {"abs_to_negate": 3, "double_negation": 2}


def test_exact_turns_off_marked_rules_only_on_floats(rules):
    assert not run_passes(chain("negate", "negate"), "test", exact=True)[1].changed
    assert run_passes(chain("negate", "negate", shape="s32[2]"), "test", exact=True)[1].changed


def test_a_rule_can_be_disabled_by_its_right_name(rules):
    module = chain("negate", "negate")
    assert not run_passes(module, "test", disable_rules=["test/double_negation"])[1].changed
    with pytest.raises(hloopt.HloError, match="did you mean 'double_negation'"):
        run_passes(module, "test", disable_rules=["test/double_negaton"])


def test_what_a_rule_built_before_giving_up_is_discarded(rules):
    @rules.rule(Sin)
    def gives_up(op, b):
        b.reduce(
            b.negate(op),
            b.constant(0.0, op.shape.element_type),
            [0],
            b.reducer(Add, op.shape.element_type),
        )

    trace = run_passes(chain("sine"), "test")
    assert not trace[1].changed
    assert str(trace[-1].module) == str(chain("sine"))


def test_a_rule_that_edits_the_module_is_reported(rules):
    @rules.rule(Sin)
    def edits(op, b):
        op.parent.update(op, name="other")

    assert "rule edits edited the module" in str(run_passes(chain("sine"), "test").error)


def test_a_replacement_of_the_wrong_shape_names_its_rule(rules):
    @rules.rule(Sin)
    def wrong(op, b):
        return b.convert(op.operand, S32)

    error = run_passes(chain("sine"), "test").error
    assert "rule wrong replaces %v1, a f32[2], with a s32[2]" in str(error)
    assert error.location.line_text.strip() == "return b.convert(op.operand, S32)"


def test_a_replacement_may_be_built_on_the_instruction_itself():
    rules = RuleSet("wrap", revisit=False)

    @rules.rule(Sin)
    def wrap(op, b):
        return b.negate(b.negate(op))

    assert opcodes(run_passes(chain("sine", "abs"), "wrap")) == ["sine", "negate", "negate", "abs"]


def test_a_loop_ends_with_the_names_of_its_rules(rules):
    @rules.rule(Sin)
    def there(op, b):
        return b.make(Abs, op.operand)

    @rules.rule(Abs)
    def back(op, b):
        return b.make(Sin, op.operand)

    error = run_passes(chain("negate", "negate", "sine"), "test").error
    assert "rules still firing: back, there" in str(error)


def test_options_are_typed_and_reach_only_the_rules_that_take_them(rules):
    seen = []

    @rules.rule(Sin)
    def look(
        op,
        b,
        *,
        size: int | None = None,
        kind: ElementType = S32,
        way: Literal["up", "down"] = "up",
        on=False,
    ):
        seen.append((size, kind, way, on))

    run_passes(chain("negate", "sine"), "test{size=4, kind=bf16, way=down, on}")
    assert seen == [(4, ElementType.BF16, "down", True)]
    with pytest.raises(hloopt.HloError, match="option way takes up or down, not 'left'"):
        run_passes(chain("sine"), "test{way=left}")


def test_firings_can_be_stepped_through(rules):
    module = chain("negate", "negate", "sine", "negate", "negate", "abs", "negate", "negate")
    steps = trace_firings(module, "test", range(1, 2))
    assert [stage.instruction_count for stage in steps] == [7, 5]
    assert steps[1].firings[0].instruction_name == "v5"
    assert len(trace_firings(module, "test", range(10))) == 4


@pytest.mark.parametrize(("kind", "operands"), [("kLoop", ["y"]), ("kCustom", ["x", "y"])])
def test_rules_enter_fusions_on_request_and_unused_operands_go(kind, operands):
    @RuleSet("right").rule(Add)
    def keep_the_right(op, b):
        return b.negate(op.rhs)

    module = hloopt.parse(f"""
    fused {{ p = f32[] parameter(0)  q = f32[] parameter(1)  ROOT sum = f32[] add(p, q) }}
    ENTRY main {{
      x = f32[] parameter(0)
      y = f32[] parameter(1)
      ROOT f = f32[] fusion(x, y), kind={kind}, calls=fused
    }}""")
    assert not run_passes(module, "right")[1].changed
    root = run_passes(module, "right", into_fusions=True)[1].module.entry.root
    assert [operand.name for operand in root.operands] == operands


def test_a_rule_is_tried_only_on_ops_with_an_operand_of_its_class(rules):
    tried = []

    @rules.rule(Sin, of=(Abs, Add))
    def watch(op, b):
        tried.append(op.name)

    run_passes(chain("sine", "abs", "sine", "negate", "sine"), "test")
    assert tried == ["v3"]


def test_a_rule_added_after_a_run_takes_part_in_the_next(rules):
    assert opcodes(run_passes(chain("abs", "sine"), "test")) == ["abs", "sine"]

    @rules.rule(Abs)
    def drop(op, b):
        return op.operand

    assert opcodes(run_passes(chain("abs", "sine"), "test")) == ["sine"]
