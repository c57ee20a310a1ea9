"""The problems and the notes that a plan collects, so that the user hears all of them at once."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from rlathlon.common.errors import InputError, SettingsError
from rlathlon.common.masking import masked_text, secrets_in
from rlathlon.common.settings.documents import KeyPath
from rlathlon.common.settings.dotted import nested
from rlathlon.suites.files.loading import Suite


class Findings:
    def __init__(self, suite: Suite) -> None:
        self._suite = suite
        self.problems = [*suite.document.duplicates, *suite.problems.values()]
        self.notes: list[str] = []

    def problem(self, path: KeyPath, text: str) -> None:
        self.problems.append(self._suite.document.problem(path, text))

    @contextmanager
    def checking(self, entry: KeyPath, swept: Collection[str] = ()) -> Iterator[None]:
        """An InputError within the block becomes a problem of this entry. A SettingsError is about its options."""
        try:
            yield
        except SettingsError as error:
            for key, text in error.by_key.items():
                self.problem((*entry, "sweep", key) if key in swept else (*entry, "options", *key.split(".")), text)
        except InputError as error:
            for text in error.problems:
                self.problem(entry, text)

    def conclude(self) -> tuple[str, ...]:
        """The notes, without secrets. Raises InputError if there is any problem."""
        settings = self._suite.settings
        given = [[task.options, nested({}, task.sweep)] for task in settings.tasks]
        given += [
            [each.params, nested({}, each.sweep), nested({}, each.ablate), each.task_params]
            for each in settings.algorithms
        ]
        secrets = secrets_in(given) | self._suite.variables.keys()
        if self.problems:
            raise InputError(*(masked_text(text, secrets) for text in self.problems))
        return tuple(dict.fromkeys(masked_text(text, secrets) for text in self.notes))
