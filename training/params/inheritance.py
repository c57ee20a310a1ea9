"""What a user's class takes from the algorithm of ours that it is derived from."""

from rlathlon.algorithms.catalogue import ALGORITHMS
from rlathlon.common.inputs.sources import is_library
from rlathlon.common.settings.arguments import Signature, names_kept, own_constructor
from rlathlon.training.params.reading import algorithm_class


def inheritance_of(algorithm: str) -> tuple[str, frozenset[str]] | None:
    """The catalogue's name for its nearest base, and the arguments of that base which the class decides itself."""
    chosen, ours = algorithm_class(algorithm), {(x.module, x.class_name): name for name, x in ALGORITHMS.items()}
    for base in chosen.__mro__:
        if name := ours.get((base.__module__, base.__name__)):
            return name, _own_keys(chosen, base)
    return None


def _own_keys(chosen: type, base: type) -> frozenset[str]:
    """It does not take them, has another default for them, or names them as it calls its base."""
    theirs, own = Signature(base).parameters, Signature(chosen).parameters
    keys = {name for name in theirs if name not in own or own[name].default != theirs[name].default}
    for constructor in filter(None, (own_constructor(kind) for kind in chosen.__mro__ if not is_library(kind))):
        constants = constructor.__code__.co_consts
        words = {word for each in constants for word in (each if isinstance(each, tuple) else [each])}
        keys |= (theirs.keys() & words) - names_kept(constructor)
    return frozenset(keys - {name for name, parameter in own.items() if parameter.default is parameter.empty})
