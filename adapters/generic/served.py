"""What tasks share when a server of the user's simulates them."""

from collections.abc import Sequence
from typing import Any

from rlathlon.adapters.abilities import OnServers
from rlathlon.adapters.task import Env


class Served(OnServers):
    """It comes first among the bases of a task that has the option `address`, and an environment with a `back_end`."""

    resumes_exactly = False

    def servers(self) -> Sequence[str]:
        return list(self.options["address"])

    def try_out(self) -> None:
        """A plan can be checked, and a finished suite repeated, while the servers are down."""

    def make_training(self) -> Env:
        from rlathlon.adapters.snapshots.copied_state import NoState

        env: Any = self.make()
        env.unwrapped.back_end.is_training = True
        return NoState(env)
