"""For environments that hold a simulator, which cannot be pickled."""

import dataclasses
from dataclasses import dataclass
from functools import partial
from typing import Any


@dataclass(eq=False)
class RebuiltFromOptions:
    """As with Gymnasium's own simulators, a copy is a new one with the same options: the dataclass's fields."""

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), **{field.name: getattr(self, field.name) for field in dataclasses.fields(self)}), ()
