"""The flags that say what to evaluate a module on."""

import argparse
import math
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hloopt.evaluate import Limits
    from hloopt.tools.check import CheckOptions


def add_check_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("inputs, and how results are compared").add_argument
    whole, real = _at_least_zero(int), _at_least_zero(float)
    add(
        "--input",
        action="append",
        metavar="VALUE",
        help="arguments to use instead of random ones: a .npz or .npy file, "
        "or a literal such as 'f32[2] {1, 2}'; may be repeated",
    )
    add(
        "--seed",
        type=whole,
        default=0,
        help="the seed of the random inputs and of rng instructions",
    )
    add(
        "--special",
        action="store_true",
        help="put NaN, infinities, -0 and integer limits in the random inputs",
    )
    add(
        "--fake-constants",
        action="store_true",
        help="invent values for the constants that a dump prints as {...}",
    )
    add(
        "--rtol",
        type=real,
        help="a fixed relative tolerance; default: allow what rounding explains",
    )
    add(
        "--atol",
        type=real,
        help="a fixed absolute tolerance; default: rtol times each array's median magnitude",
    )
    add(
        "--max-iterations",
        type=whole,
        metavar="N",
        help="stop an evaluation after N iterations of its loops",
    )
    add("--max-gib", type=real, metavar="N", help="stop an evaluation whose arrays need over N GiB")


def _at_least_zero(kind: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not 0 <= (value := kind(text)) < math.inf:
            raise argparse.ArgumentTypeError(f"'{text}' is not a number from 0 up")
        return value

    return number


def check_options(arguments: argparse.Namespace, limits: "Limits | None" = None) -> "CheckOptions":
    """`limits` are the defaults of `--max-iterations` and `--max-gib`."""
    from hloopt.evaluate import Limits  # the commonest commands evaluate nothing
    from hloopt.tools.check import CheckOptions

    if arguments.input and arguments.special:
        arguments.parser.error("--special changes the random inputs, so it cannot go with --input")
    limits = limits or CheckOptions.limits
    gib, iterations = arguments.max_gib, arguments.max_iterations
    return CheckOptions(
        inputs=tuple(arguments.input or ()),
        seed=arguments.seed,
        special=arguments.special,
        fake_constants=arguments.fake_constants,
        rtol=arguments.rtol,
        atol=arguments.atol,
        limits=Limits(
            limits.bytes if gib is None else int(gib * 2**30),
            limits.loop_iterations if iterations is None else iterations,
        ),
    )
