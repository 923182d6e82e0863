"""Where a command's input comes from."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from hloopt.driver.loading import module_in_proto, read_modules
from hloopt.ir import HloError, Module
from hloopt.trace import Trace

if TYPE_CHECKING:
    from hloopt.dumping.profiles.programs import Profile

_PROFILE_SUFFIXES = ".xplane.pb", ".json"


@dataclass(frozen=True)
class Source:
    """A file, a dump folder, a profile, `-` or `example:NAME`, and which part of it is meant."""

    location: str
    stage: str | None = None
    """What followed the `@`."""
    format: str | None = None
    module: str | None = None
    """One of a folder's modules, as `--module` names it."""
    profile: str | None = None
    """The profile that goes beside it."""

    @staticmethod
    def parse(text: str, format: str | None = None, module: str | None = None) -> Source:
        """A file whose own name holds an `@` is taken whole."""
        location, at, stage = text.rpartition("@")
        exists = location == "-" or location.startswith("example:") or Path(location).exists()
        if at and exists and not Path(text).exists():
            return Source(location, stage or None, format, module)
        return Source(text, None, format, module)

    def __str__(self) -> str:
        return f"{self.location}@{self.stage}" if self.stage else self.location

    def at(self, stage: int | str | None) -> Source:
        return replace(self, stage=None if stage is None else str(stage))

    @property
    def is_folder(self) -> bool:
        """Whether it is a folder to read as a dump."""
        return Path(self.location).is_dir() and not self.is_profile

    @cached_property
    def is_profile(self) -> bool:
        """A folder that holds a dump too is a dump."""
        path = Path(self.location)
        if not path.is_dir():
            return path.name.lower().removesuffix(".gz").endswith(_PROFILE_SUFFIXES)
        return not any(path.glob("*module_*.txt")) and self._holds_profile

    @property
    def profile_location(self) -> str | None:
        """Of the profile that goes beside it, that it is, or that lies in its dump folder."""
        has_own = self.is_profile or (self.is_folder and self._holds_profile)
        return self.profile or (self.location if has_own else None)

    @cached_property
    def _holds_profile(self) -> bool:
        from hloopt.dumping.profiles.places import profiles_in

        return bool(profiles_in(Path(self.location)))

    def read_profile(self) -> Profile | None:
        if (location := self.profile_location) is None:
            return None
        from hloopt.dumping.profiles.files import read_profile

        return read_profile(location)

    def beside(self, profile: str) -> Source:
        """With that profile. Unless a dump's module is named, it is the one that ran longest."""
        source = replace(self, profile=profile)
        if self.module or not self.is_folder or not (read := source.read_profile()):
            return source
        from hloopt.dumping import list_modules

        dumped = [each.name for each in list_modules(Path(self.location))]
        for program in read.programs:
            if namesakes := [each for each in dumped if each.name == program.name]:
                same = (each.prefix for each in namesakes if each.id == program.id)
                return replace(source, module=next(same, program.name))
        return source

    def open_dump(self) -> Trace:
        from hloopt.dumping import open_dump

        return open_dump(self.location, self.module)

    def modules(self, split: bool = False) -> Iterator[Module]:
        """A file's modules; a profile's; or a folder's input, or the stage of it that is named."""
        if self.is_folder:
            dump = self.open_dump()
            yield dump[dump.position(self.stage or "0")].module
        elif self.is_profile and (profile := replace(self, profile=None).read_profile()):
            if not (program := profile.choose(self.module)).proto:
                raise HloError(
                    f"{profile.name} has the times of {program}, but not its module; give XLA's "
                    f"dump of it too, as in: hloopt top DUMP --profile {self.location}"
                )
            yield module_in_proto(program.proto, f"{program} in {profile.name}")
        else:
            yield from read_modules(self.location, format=self.format, split=split)

    def arguments(self) -> list[str]:
        """The command-line words that ask for it."""
        flags = {"format": self.format, "module": self.module}
        return [str(self), *(f"--{flag}={value}" for flag, value in flags.items() if value)]
