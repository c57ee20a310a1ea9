"""Writes all the settings of one TORCS process into a folder of its own."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from rlathlon.envs_custom.torcs.installation import Installation

MOST_OPPONENTS = 7
_ROBOT, _CAR = "rlathlon", "car1-trb1"
_OPPONENT, _FIRST_OPPONENT = "bt", 2  # its drivers 2 to 8 have cars of the same class as ours


def prepare_race(folder: Path, installation: Installation, robot: Path, track: str, opponents: int) -> list[str]:
    """The command that starts it."""
    (folder / "config").mkdir()
    shutil.copyfile(installation.data / "config/raceengine.xml", folder / "config/raceengine.xml")
    (folder / "modules").symlink_to(installation.programs / "modules")
    (own := folder / "drivers" / _ROBOT).mkdir(parents=True)
    (own / f"{_ROBOT}.so").symlink_to(robot)
    _write(own / f"{_ROBOT}.xml", {"Robots": {"index": {"0": {"name": _ROBOT, "car name": _CAR}}}})
    # A link to the opponent's whole folder would let it write there.
    (other := folder / "drivers" / _OPPONENT).mkdir()
    (other / f"{_OPPONENT}.so").symlink_to(installation.programs / "drivers" / _OPPONENT / f"{_OPPONENT}.so")

    # Ours comes last, so the others are loaded before the first fork, and there is someone to overtake.
    drivers = [{"idx": _FIRST_OPPONENT + index, "module": _OPPONENT} for index in range(opponents)]
    drivers.append({"idx": 0, "module": _ROBOT})
    # The environment ends the episodes: TORCS never does, for laps, fuel or damage (its spelling).
    race = {"type": "race", "laps": 100_000, "fuel consumption factor": 0, "maximum dammage": 0}
    settings = {
        "Header": {"name": _ROBOT},
        "Tracks": {"1": {"name": track, "category": installation.track_file(track).parent.parent.name}},
        "Races": {"1": {"name": "Race"}},
        "Race": race | {"starting order": "drivers list", "Starting Grid": {"initial height": 0.2}},
        "Drivers": {"maximum number": len(drivers), **{str(place): each for place, each in enumerate(drivers, 1)}},
    }
    _write(folder / "race.xml", settings)
    paths = {"-l": folder, "-L": folder, "-D": installation.data, "-r": folder / "race.xml"}
    return [str(installation.binary), *(str(word) for pair in paths.items() for word in pair)]


def _write(path: Path, sections: Mapping[str, Any]) -> None:
    def fill(parent: ElementTree.Element, items: Mapping[str, Any]) -> ElementTree.Element:
        for name, value in items.items():
            if isinstance(value, Mapping):
                fill(ElementTree.SubElement(parent, "section", name=name), value)
            else:
                tag = "attstr" if isinstance(value, str) else "attnum"
                ElementTree.SubElement(parent, tag, name=name, val=str(value))
        return parent

    ElementTree.ElementTree(fill(ElementTree.Element("params", name=path.stem), sections)).write(path, "utf-8")
