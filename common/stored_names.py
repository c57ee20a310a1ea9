"""The one table of our classes that stored files refer to. A file knows such a class by its name alone.

Release 0.1 wrote each one's module too. That part is skipped, so a class may move as long as its entry follows.
"""

import importlib
import io
import pickle
from typing import Any

# Never remove or rename an entry.
_CLASSES_BY_MODULE = {
    "rlathlon.adapters.families.minatar_env": "MinAtarGame",
    "rlathlon.adapters.wrappers.shaping": "Shaping",
    "rlathlon.adapters.wrappers.zoo": "FrameSkip History Resize",
    "rlathlon.algorithms.actors.exploration": "Noise Order",
    "rlathlon.algorithms.advising.callback": "Period",
    "rlathlon.algorithms.advising.settings": "Asking",
    "rlathlon.algorithms.advising.signals": "Disagreement Novelty Standardiser",
    "rlathlon.algorithms.advising.student": "Student",
    "rlathlon.algorithms.coach": "Coach",
    "rlathlon.algorithms.transfer.darc_policy": "DARCPolicy",
    "rlathlon.algorithms.buffers.experience": "Episode",
    "rlathlon.algorithms.buffers.frame_replay": "FrameArray",
    "rlathlon.algorithms.layers": "SmallCNN LightCNN",
    "rlathlon.algorithms.transfer.ompo_policy": "OMPOPolicy",
    "rlathlon.algorithms.buffers.priorities": "Priorities",
    "rlathlon.algorithms.buffers.replay_state": "ReplayBlock",
    "rlathlon.algorithms.pqn_policy": "PQNPolicy",
    "rlathlon.common.symmetry": "Mirror Symmetry",
    "rlathlon.common.vec_env.lean": "EpisodeTotals",
    "rlathlon.envs_custom.ple": "Catcher FlappyBird Pixelcopter Pong Snake",
}
_MODULES = {name: module for module, names in _CLASSES_BY_MODULE.items() for name in names.split()}
# Run ids and spec.json spell these wrappers as release 0.1 did.
WRAPPERS_IN_IDS = "rlathlon.adapters.wrappers"
# The `__module__` of the classes in SB3's own files, which plain pickle must be able to import.
PUBLIC_MODULE = "rlathlon.algorithms"
_LEFT_OUT = ""


def stored_class(module: str, name: str) -> type | None:
    """The class that a file means by these, if it is in the table."""
    if module.partition(".")[0] != "rlathlon" or name not in _MODULES:
        return None
    found: type = getattr(importlib.import_module(_MODULES[name]), name)
    return found


def dumps(value: object, leaving_out: tuple[type, ...] = ()) -> bytes:
    """A pickle that names none of our modules. Objects of the classes in `leaving_out` come back as None."""

    class Pickler(pickle.Pickler):
        def persistent_id(self, part: object) -> str | None:
            if isinstance(part, type) and stored_class(str(part.__module__), part.__name__) is part:
                return part.__name__
            return _LEFT_OUT if isinstance(part, leaving_out) else None

    Pickler(stream := io.BytesIO(), protocol=5).dump(value)
    return stream.getvalue()


def loads(pickled: bytes) -> Any:
    return Unpickler(io.BytesIO(pickled)).load()


class Unpickler(pickle.Unpickler):
    """For what `dumps` has written, and for plain pickles of any release."""

    def find_class(self, module: str, name: str) -> Any:
        return stored_class(module, name) or super().find_class(module, name)

    def persistent_load(self, name: str) -> Any:
        return None if name == _LEFT_OUT else self.find_class("rlathlon", name)
