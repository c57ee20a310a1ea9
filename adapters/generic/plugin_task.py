"""A task that another package adds."""

from collections.abc import Mapping
from typing import Any

from rlathlon.adapters.generic.gymnasium_task import OtherGymnasiumTask
from rlathlon.adapters.task import Task
from rlathlon.common.errors import InputError, one_line
from rlathlon.common.inputs.imports import import_object
from rlathlon.common.plugins import Plugin


def plugin_task(plugin: Plugin, options: Mapping[str, Any]) -> Task:
    """It names Gymnasium's `EnvSpec`, or what makes an environment."""
    from gymnasium.envs.registration import EnvSpec
    from gymnasium.error import Error

    try:
        found = import_object(plugin.target)
        if not (isinstance(found, EnvSpec) or callable(found)):
            raise ValueError(f"{plugin.target} is neither an EnvSpec nor a class or function")
        spec = found if isinstance(found, EnvSpec) else EnvSpec(plugin.name, plugin.target)
    except (ValueError, Error) as error:
        cause = one_line(error.__cause__ or error)
        raise InputError(f"{plugin.name} cannot be loaded ({cause}). Mend or reinstall {plugin.package}.") from error
    return OtherGymnasiumTask(plugin.name, spec, options)
