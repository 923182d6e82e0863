"""`why FILE:LINE`, and what `diff` says of lines."""

import json

import pytest

import hloopt
from hloopt.tools.moved_lines import moved_lines


def program(*lines, file="/home/me/model.py", size=1024):
    """A chain of (line, opcode)."""
    text = f"HloModule m\nENTRY main {{\n  v0 = f32[{size},1024] parameter(0)\n"
    for at, (line, opcode) in enumerate(lines):
        source = f'op_name="jit(f)/{opcode}" source_file="{file}" source_line={line}'
        text += f"  v{at + 1} = f32[{size},1024] {opcode}(v{at}), metadata={{{source}}}\n"
    return text + "}"


def test_a_line_lists_its_instructions_and_their_passes(cli, write):
    text = program((3, "sine"), (4, "logistic"))
    out = cli("why", write("m.hlo", text), "model.py:4", "--passes=logistic-expander")
    assert out.out.startswith("/home/me/model.py:4: an estimated")
    assert "logistic-expander" in out.out
    stories = json.loads(cli("why", "m.hlo", "me/model.py:3", "v2", "--passes=dce", "--json").out)
    assert [(each["instruction"], each.get("line")) for each in stories] == [
        ("v1", "/home/me/model.py:3"),
        ("v2", None),
    ]


def test_a_line_that_was_optimised_away_names_the_pass(cli, write):
    write("m.hlo", program((3, "sine"), (4, "negate"), (4, "negate"), (5, "cosine")))
    out = cli("why", "m.hlo", "model.py:4", "--passes=algsimp").out
    assert "nothing of it is left" in out
    assert out.splitlines()[-1].endswith("algsimp")


@pytest.mark.parametrize(
    ("wanted", "message"),
    [("model.py:5", "the nearest lines: 3 and 9"), ("odel.py:3", "it has /home/me/model.py")],
)
def test_a_line_that_is_not_there(cli, write, wanted, message):
    write("m.hlo", program((3, "sine"), (9, "cosine"), (40, "tanh")))
    done = cli("why", "m.hlo", wanted, "--passes=dce")
    assert (done.status, message in done.err) == (1, True)


def test_a_file_name_that_fits_two_is_refused_and_so_is_a_module_without_lines(cli, write):
    write("m.hlo", program((3, "sine"), (3, "cosine")).replace("/me/", "/you/", 1))
    assert "could be in" in cli("why", "m.hlo", "model.py:3", "--passes=dce").err
    write("add.hlo", "ENTRY main { a = f32[2] parameter(0)  b = add(a, a) }")
    assert "no source lines" in cli("why", "add.hlo", "model.py:3").err


BEFORE = (3, "sine"), (4, "cosine"), (5, "tanh"), (8, "sine")


@pytest.mark.parametrize(
    ("after", "numbers"),
    [
        ([(3, "sine"), (4, "abs"), (5, "cosine"), (6, "tanh"), (9, "sine")], [3, 5, 6, 9]),
        ([(3, "sine"), (4, "tanh"), (7, "sine")], [3, None, 4, 7]),
        ([(5, "sine"), (6, "abs"), (7, "tanh"), (10, "sine")], [5, 6, 7, 10]),
        ([(4, "cosine"), (5, "tanh"), (8, "sine")], [3, 4, 5, 8]),
    ],
    ids=["inserted", "deleted", "moved and edited", "not run"],
)
@pytest.mark.parametrize("file", ["/home/me/model.py", "/another/checkout/model.py"])
def test_lines_are_followed_through_an_edit(after, numbers, file):
    moved = moved_lines(hloopt.parse(program(*BEFORE)), hloopt.parse(program(*after, file=file)))
    assert [*moved.values()] == [number and f"{file}:{number}" for number in numbers]


def test_diff_blames_the_line_that_gained_and_not_those_that_moved(cli, write):
    def scheduled(text):
        return text.replace("HloModule m", "HloModule m, is_scheduled=true")

    write("a.hlo", scheduled(program(*BEFORE)))
    write(
        "b.hlo",
        scheduled(program((3, "sine"), (4, "abs"), (5, "cosine"), (6, "tanh"), (9, "sine"))),
    )
    rows = json.loads(cli("diff", "a.hlo", "b.hlo", "--json").out)["lines"]
    [row] = [row for row in rows if row["flops"] != [0, 0] or len({*row["bytes"]}) > 1]
    assert (row["key"], row["flops"], row["bytes"]) == (
        "/home/me/model.py:4",
        [0, 2**20],
        [0, 2**23],
    )
    assert "model.py:4 (new)" in cli("diff", "a.hlo", "b.hlo").out


def test_diff_tells_of_memory_and_traffic(cli, write):
    for name, size in ("a", 8), ("b", 16):
        text = program((3, "collective-permute"), size=size).replace(
            "m\n", "m, replica_count=2\n", 1
        )
        write(f"{name}.hlo", text.replace("(v0),", "(v0), source_target_pairs={{0,1}},"))
    rows = {x["key"]: x for x in json.loads(cli("diff", "a.hlo", "b.hlo", "--json").out)["lines"]}
    row = rows["/home/me/model.py:3"]
    assert row["sent_bytes"] == row["peak_bytes"] == [8 * 4096, 16 * 4096]


def test_diff_of_two_shardings_has_the_times_of_top(cli):
    flags, specs = ("example:mlp_train", "--mesh", "d=4", "--json"), ("inputs,targets=d", "*=d")
    tops = [json.loads(cli("top", *flags, "--shard", spec).out)["total"] for spec in specs]
    lines = json.loads(cli("diff", *flags, "--shard", specs[0], "--shard", specs[1]).out)["lines"]
    gained = sum(new - old for old, new in (row["estimated_seconds"] for row in lines))
    expected = tops[1]["estimated_seconds"] - tops[0]["estimated_seconds"]
    assert gained == pytest.approx(expected, rel=0.01)


def test_diff_says_what_the_figures_of_one_side_leave_out(cli, write):
    text = program((3, "sine"))
    write("a.hlo", text)
    write("b.hlo", text.replace("(v0),", "(v0), sharding={devices=[2,1]<=[2]},"))
    assert "note: in B, the module is sharded but not yet" in cli("diff", "a.hlo", "b.hlo").out
