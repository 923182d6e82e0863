"""Swapping one operand for another, however many operands there are."""

from hloopt.ir.instruction import Instruction

Operands = tuple[Instruction, ...]
_WIDE = 32


class Substituter:
    """A function that swaps one operand for another. A root tuple may be rewired once for each of
    its thousands of operands. Searching it each time would be quadratic, so the positions in the
    latest wide result are remembered."""

    def __init__(self) -> None:
        self._latest: Operands = ()
        self._edited: list[Instruction] = []
        self._positions: dict[Instruction, list[int]] = {}

    def __call__(self, operands: Operands, old: Instruction, new: Instruction) -> Operands:
        if len(operands) == 1:
            return (new,)
        if len(operands) < _WIDE:
            return tuple([new if each is old else each for each in operands])
        if operands is not self._latest:
            self._edited, self._positions = list(operands), {}
            for position, each in enumerate(operands):
                self._positions.setdefault(each, []).append(position)
        positions = self._positions.pop(old)
        for position in positions:
            self._edited[position] = new
        self._positions.setdefault(new, []).extend(positions)
        self._latest = tuple(self._edited)
        return self._latest
