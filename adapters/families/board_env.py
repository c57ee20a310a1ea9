"""One seat at a turn-based PettingZoo game, as a Gymnasium environment."""

import copy
import dataclasses
import warnings
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from rlathlon.adapters.families.board_players import Player, random_move
from rlathlon.adapters.generic.pettingzoo_spaces import shared_spaces, split_mask
from rlathlon.common.errors import InputError
from rlathlon.common.info_keys import ACTION_MASK

ILLEGAL_REWARD = -1.0  # as in PettingZoo's classic games
_SEATS = {"first": 0, "second": 1}


class Seat(gym.Env[Any, Any]):
    """A step is one move and the replies to it. The last `info` says `win`, `draw`, `loss` and `illegal`.

    With no `opponent`, each game is against one of the players that `set_opponents` has given. With `continuous`, an
    action has a number for each move, and the legal move with the highest is played.
    """

    def __init__(self, game: Any, opponent: Player | None, side: str, continuous: bool, time_limit: int) -> None:
        self.game, self._side, self._time_limit = game, side, time_limit
        self._opponents: Sequence[Player] = [opponent or random_move]
        self._lacks_snapshots = opponent is None
        self.observation_space, moves = shared_spaces(game)
        if not isinstance(moves, gym.spaces.Discrete) or moves.start:
            raise InputError(f"a turn-based game must number its moves from 0, and this one's are {moves}.")
        self.action_space = gym.spaces.Box(-1, 1, (int(moves.n),)) if continuous else gym.spaces.Discrete(moves.n)
        self.render_mode = getattr(game, "render_mode", None)
        self.metadata = {"render_modes": [], "render_fps": 2} | game.metadata
        self._anything = np.ones(moves.n, bool)
        self._legal, self._observation = self._anything, None
        self._record = _Record(0, None, 0)

    def set_opponents(self, snapshots: Sequence[Player]) -> None:
        """The random player stays among them."""
        self._opponents, self._lacks_snapshots = [random_move, *snapshots], False

    def action_masks(self) -> np.ndarray:
        return self._legal.copy()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        seats, draws = self.game.possible_agents, self.np_random.random(3)
        seat = seats[_SEATS.get(self._side, int(draws[0] * len(seats)))]
        self._record = _Record(int(draws[1] * 2**31), seat, int(draws[2] * len(self._opponents)))
        self.game.reset(seed=self._record.seed)
        self._let_others_move()
        return self._look()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._lacks_snapshots:
            self._lacks_snapshots = False
            warnings.warn("self-play meets only the random player: give learn() the SelfPlay callback.", stacklevel=2)
        record, move = self._record, _move(action, self._legal)
        is_illegal = not (0 <= move < len(self._legal) and self._legal[move])
        if is_illegal:
            record.earned += ILLEGAL_REWARD
        elif not any(self._endings()):  # in poker, a hand can be over before this seat's first turn
            self._play(move)
            self._let_others_move()
        reward, record.paid = record.earned - record.paid, record.earned
        record.steps += 1
        terminated, truncated = (True, False) if is_illegal else self._endings()
        truncated |= record.steps >= self._time_limit
        observation, info = self._look()
        if terminated or truncated:
            outcome = -1 if is_illegal else np.sign(record.earned)
            info |= {"win": outcome > 0, "draw": outcome == 0, "loss": outcome < 0, "illegal": is_illegal}
        return observation, reward, terminated, truncated, info

    def render(self) -> Any:
        return self.game.render()

    def close(self) -> None:
        self.game.close()

    def state(self) -> dict[str, Any]:
        record, generator = dataclasses.asdict(self._record), self.np_random.bit_generator.state
        return copy.deepcopy({"record": record, "generator": generator, "observation": self._observation})

    def restore(self, state: dict[str, Any]) -> bool:
        """The moves are played again without asking the opponent, who may since have been replaced."""
        self._record = _Record(**copy.deepcopy(state["record"]))
        self.np_random.bit_generator.state = state["generator"]
        if self._record.seat is None:
            return True
        self.game.reset(seed=self._record.seed)
        try:
            for move in self._record.moves:
                self.game.step(move)
        except Exception:  # a game that does not repeat itself may find a move illegal now
            return False
        return bool(data_equivalence(self._look()[0], state["observation"], exact=True))

    def _endings(self) -> tuple[bool, bool]:
        seat = self._record.seat
        return bool(self.game.terminations[seat]), bool(self.game.truncations[seat])

    def _play(self, move: int | None) -> None:
        self.game.step(move)
        self._record.moves.append(move)
        if move is not None:
            self._record.earned += float(self.game.rewards[self._record.seat])

    def _let_others_move(self) -> None:
        game, record = self.game, self._record
        while (agent := game.agent_selection) != record.seat and not any(self._endings()):
            if game.terminations[agent] or game.truncations[agent]:
                self._play(None)
                continue
            observation, legal = self._view(agent)
            move = _move(self._opponents[record.opponent](observation, legal, self.np_random), legal)
            self._play(move if legal[move] else random_move(observation, legal, self.np_random))

    def _view(self, agent: Any) -> tuple[Any, np.ndarray]:
        observation, legal = split_mask(self.game.observe(agent), self.game.infos[agent])
        return observation, self._anything if legal is None or not legal.any() else legal

    def _look(self) -> tuple[Any, dict[str, Any]]:
        self._observation, self._legal = self._view(self._record.seat)
        return copy.copy(self._observation), {ACTION_MASK: self._legal.astype(np.int8)}


def _move(action: Any, legal: np.ndarray) -> int:
    action = np.asarray(action)
    return int(action.item() if action.size < len(legal) else np.where(legal, action, -np.inf).argmax())


@dataclasses.dataclass
class _Record:
    """A game so far."""

    seed: int
    seat: Any
    opponent: int
    moves: list[int | None] = dataclasses.field(default_factory=list)  # of all seats
    steps: int = 0
    earned: float = 0.0
    paid: float = 0.0
