"""Constants that a dump printed as `{...}`."""

from __future__ import annotations  # or naming np.random would import it, slowly

import numpy as np

from hloopt import ops
from hloopt.evaluate.arguments import random_array
from hloopt.evaluate.limits import DEFAULT_LIMITS, Limits
from hloopt.ir import Literal, Module, UnsupportedError


def elided_error(op: ops.Constant) -> UnsupportedError:
    return UnsupportedError(
        f"the values of the constant %{op.name} were left out of the text ({{...}}); dump the "
        "module again with --xla_dump_large_constants, or pass --fake-constants to run it on "
        "made-up values",
        op.location,
    )


def _elided_constants(module: Module) -> list[ops.Constant]:
    return [
        op for op in module.instructions() if isinstance(op, ops.Constant) and op.literal.is_elided
    ]


def require_constants(module: Module) -> None:
    """Refuse a module that lacks the values of a constant."""
    if elided := _elided_constants(module):
        raise elided_error(elided[0])


def with_fake_constants(module: Module, seed: int = 0, limits: Limits = DEFAULT_LIMITS) -> Module:
    """A copy whose elided constants hold random values, or `module` itself if it has none.

    The values follow from the seed and the constant's name, so they are the same in every stage
    that keeps the name.
    """
    if not _elided_constants(module):
        return module
    module = module.copy()
    for op in _elided_constants(module):
        limits.require_bytes(op.shape.byte_size, op)
        random = np.random.default_rng([seed, *op.name.encode()])
        op.parent.update(op, literal=_filled(op.literal, random))
    return module


def _filled(literal: Literal, random: np.random.Generator) -> Literal:
    if not literal.is_elided:
        return literal
    if literal.shape.is_tuple:
        return Literal(literal.shape, elements=tuple(_filled(e, random) for e in literal.elements))
    return Literal(literal.shape, random_array(literal.shape, random))
