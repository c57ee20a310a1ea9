"""Whose code a module holds, which decides how closely it is watched."""

import sys

from rlathlon.common.inputs.sources import is_library_module

_TORCH_PLUMBING = ("torch.nn.modules.module", "torch.nn.modules.container")
_UNFOLLOWED = ("numpy", "typing_extensions")
_THE_TAPE = __name__.removesuffix("tracing.origins")


def is_users(module: object) -> bool:
    return not is_library_module(str(module)) and str(module).partition(".")[0] != "numpy"


def is_followed(module: str) -> bool:
    """The others are taken to compute from their arguments alone."""
    package = module.partition(".")[0]
    if module == f"{_THE_TAPE}recurrent":  # it reads a module's weights
        return True
    if package == "gymnasium":  # `unwrapped` leads to an environment's state
        return not module.startswith("gymnasium.spaces")
    if package == "torch":
        return module.startswith(("torch.nn.modules.", "torch.nn.utils.")) and module not in _TORCH_PLUMBING
    return not (package in sys.stdlib_module_names or package in _UNFOLLOWED or module.startswith(_THE_TAPE))
