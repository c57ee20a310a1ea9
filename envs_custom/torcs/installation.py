"""Finds Debian's TORCS, and refuses one whose memory the robot could not read."""

import os
import platform
import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from rlathlon.common.errors import InputError, suggest

VERSION = "1.3.7"
ROOT_VARIABLE = "RLATHLON_TORCS_ROOT"  # where the packages were unpacked, for those who cannot install them
OTHER_WAY = "The option `address` drives a patched TORCS instead."
_ELF_AMD64 = b"\x3e\x00"  # the machine field, at byte 18


@dataclass(frozen=True)
class Installation:
    programs: Path
    data: Path

    @classmethod
    def expected(cls) -> "Installation":
        root = Path(os.environ.get(ROOT_VARIABLE) or "/").expanduser().absolute()
        return cls(root / "usr/lib/x86_64-linux-gnu/torcs", root / "usr/share/games/torcs")

    @property
    def binary(self) -> Path:
        return self.programs / "torcs-bin"

    def tracks(self) -> dict[str, Path]:
        """Each track's file, which lies in tracks/CATEGORY/NAME."""
        files = sorted(self.data.glob("tracks/*/*/*.xml"))
        return {path.stem: path for path in files if path.stem == path.parent.name}

    def track_file(self, name: str) -> Path:
        if name not in (tracks := self.tracks()):
            hint = suggest(name, tracks) or "`rlathlon list tasks` names them all."
            raise InputError(f"{self.data / 'tracks'}: has no track '{name}'. {hint}")
        return tracks[name]

    def obstacle(self) -> str | None:
        """Why it cannot be driven, with the mend."""
        if (sys.platform, platform.machine()) != ("linux", "x86_64"):
            return f"our TORCS robot runs only on Linux on amd64, and this is {platform.machine()}. {OTHER_WAY}"
        client = self.programs / "lib/libclient.so"
        if not (self.binary.is_file() and client.is_file() and (self.data / "config/raceengine.xml").is_file()):
            return f"TORCS is not in {self.programs}. Install it with `sudo apt install torcs`."
        with self.binary.open("rb") as file:
            if file.read(20)[18:] != _ELF_AMD64:
                return f"{self.binary}: is not a program for amd64. Install it with `sudo apt install torcs:amd64`."
        versions = [found.decode() for found in re.findall(rb"(?<=\0)\d\.\d\.\d[\w.-]*(?=\0)", client.read_bytes())]
        if VERSION not in versions:
            found = versions[0] if versions else "of an unknown version"
            return (
                f"{self.programs}: TORCS is {found}, and our robot knows only {VERSION}, as in Debian 12. {OTHER_WAY}"
            )
        return None


def compiler() -> str | None:
    return next(filter(None, map(shutil.which, ("cc", "gcc", "clang"))), None)


NO_COMPILER = "our TORCS robot needs a C compiler, once. Install one with `sudo apt install gcc libc6-dev`."
