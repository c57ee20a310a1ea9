"""When a student asks."""

from dataclasses import dataclass

from rlathlon.common.errors import SettingsError, suggest

RULES = ("early", "random", "state_novelty", "advice_novelty", "disagreement")
CHECKS = ("counts", "rnd")
_LEAST = {"budget": 0, "starts": 0, "heads": 2, "count_limit": 1}


@dataclass(frozen=True)
class Asking:
    """When a student asks its teacher.

    :param ask: The rule for asking: `early`, `random`, `state_novelty`, `advice_novelty` or `disagreement`.
    :param budget: How many pieces of advice the whole run may take.
    :param starts: The step from which the teacher is available.
    :param probability: The chance of asking, for `random`.
    :param threshold: The last three rules ask with the chance `signal / (2 * threshold)`.
    :param heads: The number of Q-heads, for `disagreement`.
    :param check: `counts` or `rnd`, to ask only about states for which the replay buffer holds no advice.
    :param count_limit: `counts` asks only if the buffer holds fewer advised steps than this from the same observation.
    :param rnd_threshold: `rnd` asks only if its error is at least this. Its network learns each advised state, and
        unlearns one that leaves the buffer.
    :param learning_rate: The learning rate of the networks behind the signals.
    """

    ask: str = "early"
    budget: int = 1000
    starts: int = 0
    probability: float = 0.5
    threshold: float = 0.1
    heads: int = 5
    check: str | None = None
    count_limit: int = 1
    rnd_threshold: float = 0.1
    learning_rate: float = 3e-4

    def __post_init__(self) -> None:
        problems = {name: f"must be at least {low}." for name, low in _LEAST.items() if getattr(self, name) < low}
        for name in ("threshold", "rnd_threshold", "learning_rate"):
            if not (isinstance(value := getattr(self, name), int | float) and value > 0):
                problems[name] = "must be a number above 0."
        if not 0 <= self.probability <= 1:
            problems["probability"] = "must be between 0 and 1."
        for name, value, known in (("ask", self.ask, RULES), ("check", self.check or CHECKS[0], CHECKS)):
            if value not in known:
                problems[name] = f"there is no '{value}'. {suggest(value, known)}"
        if problems:
            raise SettingsError(problems)

    @property
    def needs_networks(self) -> bool:
        return self.ask not in ("early", "random") or self.check == "rnd"
