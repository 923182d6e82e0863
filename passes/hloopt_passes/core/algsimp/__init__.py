"""The algebraic simplifier. Its rules are in this package's files, by theme."""

import importlib

from hloopt.rewrite import RuleSet

algsimp = RuleSet(
    "algsimp",
    """Apply algebraic identities until none is left.

    The results are those of XLA's simplifier with its default options, but for the few rewrites
    that XLA gets wrong. `--exact` turns off the rules that can change a floating-point result:
    its rounding, an overflow, a NaN or the sign of a zero. `shortcuts=false`, as in hloopt's own
    pipelines, keeps those that change only its rounding.

    `layout_sensitive` is for modules whose layouts are final. No rule then changes a layout, and
    a reshape, transpose or copy that moves no data becomes a bitcast. With or without it, a
    layout that a bitcast or a custom call reads stays as it is.

    `sweeps=N` visits the instructions in XLA's own order, and stops after N walks over each
    computation. XLA:GPU makes one, which leaves work for the pipeline's next round.

    `fast_math` adds the identities that hide an overflow or underflow, such as log(exp(x)) -> x.
    The other options are for what XLA's back ends choose, which `--like` sets:

    - `dot_strength_reduction=false` keeps a matrix-vector product as a dot, and a product of two
      vectors too unless `vector_dots` is set. `canonical_dots` builds only plain batched matmuls.
    - `reciprocals` divides by a broadcast through its reciprocal.
    - `regroup_floats=false` keeps the grouping of (x * c) * d, (x + c) + d and (x / y) / z, as
      JAX 0.12 does.
    - `reduce_first` moves a reduce above a reshape or transpose that others use too.
      `unequal_parts=false` splits the reduce of a concatenate only into parts of one shape.
    - `keep_transposes` merges reshapes around a transpose, where the default makes slices.
    - `prefixes` moves a slice above a reshape only if it takes the first elements,
      as in JAX 0.10.2.
    - `swap_convolutions=false` never swaps an input and a kernel; `cudnn` does so only if cuDNN
      can run the result.
    - `simplify_conditionals`, `transpose_scatters` and `retyping_bitcasts` each add one rule.

    Fused and asynchronous computations are left alone. Instructions with dynamic shapes are
    removed where they do nothing, and are never rebuilt.
    """,
)

# An instruction's rules are tried in the order of these files.
_THEMES = (
    "guards",
    "broadcast",
    "constants",
    "arithmetic",
    "division",
    "functions",
    "logic",
    "comparisons",
    "conversions",
    "reshape",
    "transpose",
    "slice",
    "reverse",
    "pad",
    "concatenate",
    "dynamic_slice",
    "dot",
    "convolution",
    "reduce",
    "reduce_window",
    "gather",
    "scatter",
    "tuples",
    "layouts",
    "collectives",
)
for _theme in _THEMES:
    importlib.import_module(f"{__name__}.{_theme}")
