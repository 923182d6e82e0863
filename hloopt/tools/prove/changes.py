"""Proving a change to a module, place by place, each with as little context as will do."""

import importlib.util
import zlib
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple

from hloopt.driver import complaint_about
from hloopt.evaluate import Value
from hloopt.evaluate.values import leaves, zeros
from hloopt.ir import Fingerprints, HloError, Module
from hloopt.ir.wording import installing
from hloopt.ops import verify
from hloopt.tools.prove.answer import Answer, Kind, ProofLimits, Verdict, together, unknown
from hloopt.tools.prove.cutting import Change, CutOut, Site, Version, plain_replacements
from hloopt.tools.prove.latitude import reads_nan_bits
from hloopt.tools.prove.replay import Difference, Gap, Replay

_SMALL_MODULE = 150
_WIDEST = 60
_DEPTH_OF_A_RULE = 3
_ELIDED = "a constant printed as {...} keeps its values while it keeps its name"


class Scope(Enum):
    """What a change may consist of, which says when a cut-out's counter-example shows a fault."""

    ONE_FIRING = auto()
    REPLACEMENTS = auto()
    """Many firings, among which an instruction may have taken over another's name."""
    ANYTHING = auto()
    """One place may make up for another."""


class Proof(NamedTuple):
    """The answer for one place of a change, or with no `instruction` for all of it."""

    answer: Answer
    instruction: str = ""
    computation: str = ""


def prove(before: Module, after: Module, *, timeout: float | None = 10.0) -> Answer:
    """Whether two modules give the same result for every input.

    `timeout` is the solver's seconds for each comparison: a large module is cut into several.
    """
    return Prover(ProofLimits(timeout)).prove(before, after)


class Prover:
    """What has been decided so far, so that identical rewrites are decided once."""

    def __init__(self, limits: ProofLimits | None = None) -> None:
        if not importlib.util.find_spec("z3"):
            raise HloError(f"proofs need the solver z3; {installing('prove')}")
        self._limits = limits or ProofLimits()
        self._answers: dict[Hashable, Answer] = {}
        self._counter_examples: dict[Hashable, Difference] = {}
        self._fingerprints = Fingerprints()

    def prove(self, before: Module, after: Module) -> Answer:
        """Two whole modules. One that is invalid, or of other shapes, raises `HloError`."""
        verify(before)
        verify(after)
        if complaint := _other_interface(before, after):
            raise HloError(f"the modules cannot be compared: {complaint}")
        change, parts = Change(Version(before.snapshot()), Version(after.snapshot())), []
        if change.versions[0].devices != change.versions[1].devices:
            return unknown("the modules are for different numbers of devices")
        is_small = before.instruction_count + after.instruction_count <= 2 * _SMALL_MODULE
        if is_small and (whole := self._decide(before, after)).verdict is not Verdict.UNKNOWN:
            return self._shrunk(whole)
        if not change.moved_effect() and not _reads_computed_nans(before):
            for site in change.sites():
                parts.append(self._settle(change, site, is_replacement=False)[0])
                if parts[-1].verdict is not Verdict.PROVED:
                    break
            else:
                if (proof := together(parts)).kind is Kind.BIT_EXACT or _agree(before, after):
                    return proof
        return self._shrunk(self._decide(before, after))

    def prove_change(
        self, change: Change, scope: Scope, on_site: Callable[[str], object] = lambda name: None
    ) -> Iterator[Proof]:
        """A proof for each place."""
        before, after = change.versions
        if before.entry.signature != after.entry.signature:
            yield Proof(unknown("the module takes or gives other shapes now"))
            return
        if before.devices != after.devices:
            yield Proof(unknown("the module is for other devices now"))
            return
        if name := change.moved_effect():
            yield Proof(unknown(f"%{name} has side effects, and only one side has it"))
            return
        is_small = before.instruction_count + after.instruction_count <= 2 * _SMALL_MODULE
        failed: list[tuple[Proof, CutOut]] = []
        sites = change.sites()
        blamable = {
            site.old.name
            for site in (sites if scope is Scope.ONE_FIRING else plain_replacements(sites))
            if scope is not Scope.ANYTHING
        }
        for site in sites:
            on_site(site.old.name)
            answer, cut_out = self._settle(change, site, scope is Scope.ONE_FIRING)
            if answer.verdict is Verdict.PROVED and change.has_trusted_elided:
                answer = replace(answer, assumes=(*answer.assumes, _ELIDED))
            proof = Proof(answer, site.old.name, site.bodies[0].record.name)
            if is_small and answer.verdict is not Verdict.PROVED:
                failed.append((proof, cut_out))
            else:
                yield self._presented(proof, blamable)
        if failed:
            yield from (self._presented(x, blamable) for x in self._in_context(change, failed))

    def _presented(self, proof: Proof, blamable: set[str]) -> Proof:
        if proof.answer.is_cut_out and proof.instruction not in blamable:
            cause = f"cut out, {proof.answer.difference}, but the pass may make up for that"
            return proof._replace(answer=unknown(cause))
        if proof.instruction not in blamable:
            proof = proof._replace(answer=replace(proof.answer, hidden_difference=""))
        return proof._replace(answer=self._shrunk(proof.answer))

    def _shrunk(self, answer: Answer) -> Answer:
        """With a counter-example that is mostly zeros."""
        if answer.inputs is None or not answer.modules:
            return answer
        pattern = tuple(zlib.crc32(each.tobytes()) for each in leaves(tuple(answer.inputs)))
        if (key := (self._key(*answer.modules), pattern)) not in self._counter_examples:
            replay = Replay(*answer.modules)
            self._counter_examples[key] = replay.shrunk(replay.compare(answer.inputs))
        found = self._counter_examples[key]
        return replace(answer, difference=found.text, inputs=found.inputs)

    def _settle(self, change: Change, site: Site, is_replacement: bool) -> tuple[Answer, CutOut]:
        answer, cut_out = self._widening(change, site)
        if answer.verdict is Verdict.PROVED or is_replacement or not site.users:
            return answer, cut_out
        parts = []
        for pair in site.users:
            parts.append(self._widening(change, Site(site.bodies, *pair))[0])
            if parts[-1].verdict is not Verdict.PROVED:
                return answer, cut_out
        return together(parts), cut_out

    def _widening(self, change: Change, site: Site) -> tuple[Answer, CutOut]:
        """The first proof; or else the counter-example with the most context.

        A rule may rest on what it saw of its operands, so a counter-example counts only once it
        has held with them, and with theirs.
        """
        context: set[Hashable] = set()
        cut_out, depth = change.cut_out(site, context), 0
        refuted: tuple[Answer, CutOut, int] | None = None
        while (answer := self._decide_cut_out(cut_out)).verdict is not Verdict.PROVED:
            if answer.verdict is Verdict.REFUTED:
                refuted = answer, cut_out, depth
            is_enough = answer.verdict is Verdict.UNKNOWN and depth >= _DEPTH_OF_A_RULE
            if not cut_out.wider or answer.is_final or is_enough or len(context) > _WIDEST:
                break
            for _ in range(depth + 1):
                context |= cut_out.wider
                cut_out, depth = change.cut_out(site, context), depth + 1
        if answer.verdict is not Verdict.UNKNOWN or not refuted:
            return answer, cut_out
        if refuted[2] >= _DEPTH_OF_A_RULE:
            return refuted[:2]
        cause = f"without its operands' context, {refuted[0].difference}; with it, {answer.cause}"
        return replace(answer, cause=cause), cut_out

    def _decide_cut_out(self, cut_out: CutOut) -> Answer:
        try:
            for module in cut_out.modules:
                verify(module)
        except HloError as error:
            return unknown(f"it is not valid by itself: {error.message}")
        answer = self._decide(*cut_out.modules)
        return replace(answer, is_cut_out=answer.verdict is Verdict.REFUTED)

    def _decide(self, before: Module, after: Module) -> Answer:
        from hloopt.tools.prove.decision import decide  # it imports z3

        if (key := self._key(before, after)) not in self._answers:
            self._answers[key] = decide(before, after, self._limits)
        answer = self._answers[key]
        return replace(answer, modules=(before, after)) if answer.modules else answer

    def _key(self, before: Module, after: Module) -> Hashable:
        modules = before.copy(), after.copy()  # a fingerprint outlives a change to its module
        devices = before.config.replica_count, before.config.num_partitions
        return devices, *(self._fingerprints[each.entry] for each in modules)

    def _in_context(self, change: Change, failed: list[tuple[Proof, CutOut]]) -> list[Proof]:
        """What the whole modules say of the places that have no proof."""
        before, after = (Module.restore(each.snapshot) for each in change.versions)
        if complaint_about(before) or complaint_about(after):
            return [proof for proof, _ in failed]
        entry = change.versions[0].entry.record.name
        proofs = [
            _replayed(before, after, proof, cut_out) if proof.computation == entry else proof
            for proof, cut_out in failed
        ]
        return self._with_whole(before, after, proofs)

    def _with_whole(self, before: Module, after: Module, proofs: list[Proof]) -> list[Proof]:
        answers = [each.answer for each in proofs]
        if any(each.verdict is Verdict.REFUTED and not each.is_cut_out for each in answers):
            return proofs
        if all(each.is_final for each in answers):
            return proofs
        whole = self._decide(before, after)
        is_refuted = any(each.verdict is Verdict.REFUTED for each in answers)
        if whole.verdict is Verdict.UNKNOWN or (whole.kind is Kind.REALS and is_refuted):
            return proofs
        if len(proofs) == 1:
            if whole.verdict is Verdict.PROVED and is_refuted:
                whole = replace(whole, hidden_difference=answers[0].difference)
            return [proofs[0]._replace(answer=whole)]
        return [Proof(whole), *(proofs if whole.verdict is Verdict.REFUTED else ())]


def _replayed(before: Module, after: Module, proof: Proof, cut_out: CutOut) -> Proof:
    """With the whole modules as its counter-example, if the cut-out's inputs tell them apart."""
    replay = Replay(before, after)
    if proof.answer.inputs is None or not replay.is_possible:
        return proof
    given = dict(zip(cut_out.inputs, proof.answer.inputs, strict=True))
    if not all(isinstance(key, int) for key in given):
        return proof
    parameters = enumerate(before.entry.parameters)
    inputs: list[Value] = [given[n] if n in given else zeros(op.shape) for n, op in parameters]
    if (found := replay.compare(inputs)).gap is not Gap.DECISIVE:
        return proof
    answer = Answer(Verdict.REFUTED, difference=found.text, inputs=inputs, modules=(before, after))
    return proof._replace(answer=answer)


def _agree(before: Module, after: Module) -> bool:
    """Whether trials of the whole show nothing that a changed rounding has turned into more."""
    replay = Replay(before, after)
    replay.try_inputs()
    return replay.widest.gap is not Gap.DECISIVE


def _reads_computed_nans(module: Module) -> bool:
    """A proof of a part takes all NaNs for one, which the rest of this module may not."""
    return any(map(reads_nan_bits, module.instructions()))


def _other_interface(before: Module, after: Module) -> str:
    old, new = ([op.shape for op in each.entry.parameters] for each in (before, after))
    if len(old) != len(new):
        return f"one takes {len(old)} parameters, and the other {len(new)}"
    pairs = [
        (f"parameter {number}", x, y) for number, (x, y) in enumerate(zip(old, new, strict=True))
    ]
    for name, x, y in (*pairs, ("the result", before.entry.root.shape, after.entry.root.shape)):
        if x.without_layout() is not y.without_layout():
            first, second = x.text_without_layout, y.text_without_layout
            return f"{name} is {first} in one, and {second} in the other"
    return ""
