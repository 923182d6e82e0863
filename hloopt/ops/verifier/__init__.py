"""Checking that a module is valid HLO, as XLA's verifier does when it ignores layouts."""

from hloopt.ops.verifier.calls import MAX_CALL_DEPTH
from hloopt.ops.verifier.incremental import IncrementalVerifier
from hloopt.ops.verifier.walk import verify

__all__ = ["MAX_CALL_DEPTH", "IncrementalVerifier", "verify"]
