"""The programs that ran in a profile, as `hloopt ls` lists them."""

import warnings
from typing import Any

from hloopt.driver.loading import modules_in_protos
from hloopt.dumping.profiles.programs import Profile, Program
from hloopt.ir import HloError, HloWarning
from hloopt.tools.recompiles.interface import Interface


def list_programs(profile: Profile, wanted: str | None = None) -> list[dict[str, Any]]:
    """The longest first. `seconds` is for how long its ops ran, on an average device."""
    if not (programs := profile.named(wanted)):
        profile.choose(wanted)  # says which there are
    signatures = _signatures(programs, profile.name)
    return [
        {
            "id": program.id,
            "name": program.name,
            "signature": signatures.get(program),
            "change": None,
            "devices": len(program.devices),
            "seconds": program.seconds / len(program.devices),
        }
        for program in programs
    ]


def _signatures(programs: list[Program], name: str) -> dict[Program, str]:
    """Of those whose module the profile holds."""
    held = [each for each in programs if each.proto]
    try:
        modules = modules_in_protos([each.proto for each in held], name) if held else ()
        return {each: Interface.of(x).signature for each, x in zip(held, modules, strict=True)}
    except HloError as error:
        warnings.warn(f"no signatures are shown: {error}", HloWarning, stacklevel=1)
        return {}
