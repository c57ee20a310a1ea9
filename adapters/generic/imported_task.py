"""A task that is named by where its code lies, such as `board/my_game:env`."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

from rlathlon.adapters.task import FALLBACK_TIME_LIMIT, TIME_LIMIT, Task, pop_time_limit
from rlathlon.common.errors import InputError, SettingsError
from rlathlon.common.inputs.fingerprints import digest
from rlathlon.common.inputs.imports import import_object
from rlathlon.common.settings.arguments import Signature, without_defaults


class ImportedTask(Task):
    """The options that `own_options` does not take go to the code that makes the game. It is imported when needed."""

    own_options: Callable[..., Any]  # a dataclass
    resumes_exactly = False  # it may carry something from episode to episode

    def __init__(self, task_id: str, path: str, options: Mapping[str, Any]) -> None:
        self.id, self._path, given = task_id, path, dict(options)
        limit, signature = pop_time_limit(given), Signature(self.own_options)
        own = signature.check({name: given.pop(name) for name in signature.parameters if name in given})
        if "render_mode" in given:
            raise SettingsError({"render_mode": "cannot be set here. Remove it."})
        self._own, self._arguments = self.own_options(**own), given
        self._time_limit: int = limit.get(TIME_LIMIT, FALLBACK_TIME_LIMIT)
        self.options = without_defaults(limit | own, self.default_options()) | given

    def default_options(self) -> dict[str, Any]:
        return Signature(self.own_options).defaults | {TIME_LIMIT: FALLBACK_TIME_LIMIT}

    @abstractmethod
    def creator(self) -> Callable[..., Any]: ...

    def _import(self, path: str) -> Any:
        try:
            return import_object(path)
        except ValueError as error:
            raise InputError(f"{self.id}: {error}") from error

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"creator": self.creator()}

    def rules(self) -> dict[str, Any]:
        code = digest([self.creator(), self._arguments], 8)
        return {"game": self._path, "code": code, "time_limit": self._time_limit}
