"""What to call an instruction in a sentence for someone who wrote the program, not its HLO."""

import re

from hloopt.ir import Instruction
from hloopt.ops import Parameter

_GENERATED = re.compile(r"(Arg_|arg|p|param_?|parameter)\d*([._]\d+)*")


def label_of(op: Instruction) -> str:
    """`%name`; but for an argument of the program its path, such as `params['kernel']`, or
    `argument 0` where the frontend made its name up."""
    if isinstance(op, Parameter) and op.parent.is_entry:
        if path := op.metadata and op.metadata.op_name:
            return path
        if _GENERATED.fullmatch(op.name):
            return f"argument {op.number}"
    return f"%{op.name}"
