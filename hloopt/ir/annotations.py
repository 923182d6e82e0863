"""What any instruction may carry, whatever its opcode."""

from collections.abc import Iterable
from typing import NamedTuple

from hloopt.ir.metadata import quote, unquote
from hloopt.ir.sharding import Sharding

_CAUSE, _SEPARATOR = "hloopt_cause", "; "


class Annotations(NamedTuple):
    """The attributes that every op has. Each text is as XLA prints it, or empty when it is absent.

    `BackendConfig` reads `backend_config`.
    Values of `frontend_attributes` keep their quotes, since XLA leaves JSON ones bare.
    `unknown` holds the attributes of a newer XLA verbatim, as (name, value).
    """

    sharding: Sharding | None = None
    frontend_attributes: tuple[tuple[str, str], ...] = ()
    backend_config: str = ""
    origin: str = ""
    statistics: str = ""
    unknown: tuple[tuple[str, str], ...] = ()

    def frontend_attribute(self, name: str) -> str | None:
        """The value of one frontend attribute, without its quotes; None if it is absent."""
        attributes = self.frontend_attributes
        return frontend_value(attributes, name) if attributes else None

    @property
    def causes(self) -> tuple[str, ...]:
        """Why a collective is there, as the partitioner recorded it; several once they combine."""
        text = self.frontend_attributes and self.frontend_attribute(_CAUSE)
        return tuple(text.split(_SEPARATOR)) if text else ()

    def with_causes(self, causes: Iterable[str]) -> "Annotations":
        """With these in the place of its own, each once."""
        text = _SEPARATOR.join(dict.fromkeys(causes))
        others = tuple(each for each in self.frontend_attributes if each[0] != _CAUSE)
        return self._replace(frontend_attributes=others + ((_CAUSE, quote(text)),) * bool(text))

    def without_history(self) -> "Annotations":
        """Without those that only tell where the op came from, and so never set two ops apart."""
        notes = self._replace(origin="", statistics="")
        return notes.with_causes(()) if self.frontend_attributes else notes


def frontend_value(attributes: tuple[tuple[str, str], ...], name: str) -> str | None:
    """The value of one frontend attribute, without its quotes and escapes."""
    value = dict(attributes).get(name)
    return unquote(value) if value and value[0] == '"' else value


NO_ANNOTATIONS = Annotations()
"""The annotations of an instruction that has none."""
