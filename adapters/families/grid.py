"""LavaWorld, and maps of the user's."""

from collections.abc import Callable, Mapping
from typing import Any

from rlathlon.adapters.abilities import OnAGrid
from rlathlon.adapters.generic.gymnasium_task import GymnasiumTask, gymnasium_family, own_tasks
from rlathlon.adapters.task import Reference, ScoreRange
from rlathlon.common.settings.arguments import Signature
from rlathlon.envs_custom.registration import GRID_TASKS


class GridTask(GymnasiumTask, OnAGrid):
    def _signature(self) -> Signature:
        return Signature(self.creator(), hidden=["render_mode", "max_steps"])

    def _check(self, options: dict[str, Any]) -> dict[str, Any]:
        from rlathlon.envs_custom.grid.layout import LAVA_WORLD, read_rows

        checked = super()._check(options)
        rows = read_rows(checked.pop("map")) if "map" in checked else list(LAVA_WORLD)
        return checked | ({} if tuple(rows) == LAVA_WORLD else {"map": rows})

    def _arguments(self) -> dict[str, Any]:
        return super()._arguments() | {"max_steps": self._time_limit()}

    def planner(self) -> Callable[[Any], Any]:
        return self.make().get_wrapper_attr("planner")()  # type: ignore[no-any-return]

    def landmarks(self) -> Mapping[tuple[int, int], Any]:
        return self.make().get_wrapper_attr("landmarks")()  # type: ignore[no-any-return]

    def score_range(self) -> ScoreRange:
        return ScoreRange(0, 1)

    def reference(self) -> Reference | None:
        source = "by dynamic programming; the expert is optimal"
        return None if self.options else Reference(source, random=0.0, expert=0.831)


FAMILY = gymnasium_family("grid", own_tasks(GRID_TASKS, {}), GridTask, rendering_mend="Reinstall rlathlon.")
