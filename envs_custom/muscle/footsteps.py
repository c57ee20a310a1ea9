"""What tells a walk or a run from hopping, which can cover as many metres."""

from dataclasses import dataclass

_CLEAR_LEAD = 0.1  # metres, so that two feet which hop side by side count for nothing


@dataclass
class Footsteps:
    """How often an ankle has taken the lead from the other, or from standing side by side."""

    count: int = 0
    _is_left_ahead: bool | None = None

    def see(self, left_x: float, right_x: float) -> None:
        is_left_ahead = left_x > right_x
        if abs(left_x - right_x) > _CLEAR_LEAD and is_left_ahead != self._is_left_ahead:
            self.count, self._is_left_ahead = self.count + 1, is_left_ahead
