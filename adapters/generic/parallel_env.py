"""A parallel PettingZoo game as one Gymnasium environment, and as one VecEnv slot for each agent."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from rlathlon.adapters.generic.pettingzoo_spaces import shared_spaces, split_mask
from rlathlon.common.info_keys import ACTION_MASK

AGENT_REWARDS, AGENT_TRUNCATIONS = "agent_rewards", "agent_truncations"


class Team(gym.Env[Any, Any]):
    """Observations and actions have a row for each possible agent, and the reward is the agents' mean.

    An agent that is not in the game sees zeros and earns nothing. The episode ends when none is left.
    """

    def __init__(self, game: Any, time_limit: int) -> None:
        self.game, self.agents, self._time_limit = game, list(game.possible_agents), time_limit
        self.agent_observation_space, self.agent_action_space = shared_spaces(game)
        self.observation_space = batch_space(self.agent_observation_space, len(self.agents))
        self.action_space = batch_space(self.agent_action_space, len(self.agents))
        self.render_mode, self.metadata = getattr(game, "render_mode", None), {"render_modes": []} | game.metadata
        self._blank = next(iterate(self.observation_space, self._new_rows()))
        self._look(*game.reset(seed=0))
        # Learners take the mere presence of this method for a game with masks.
        if (mask := next((mask for mask in self._masks if mask is not None), None)) is not None:
            self._anything, self.action_masks = np.ones_like(mask), self._action_masks

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._steps = 0
        return self._look(*self.game.reset(seed=int(self.np_random.integers(2**31)), options=options))

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        chosen = dict(zip(self.agents, iterate(self.action_space, action), strict=True))
        seen, rewards, _, truncations, infos = self.game.step({agent: chosen[agent] for agent in self.game.agents})
        self._steps += 1
        left = self.game.agents
        is_over = not left or self._steps >= self._time_limit
        cut_off = np.array([is_over and (agent in left or truncations.get(agent, False)) for agent in self.agents])
        earned = np.array([rewards.get(agent, 0.0) for agent in self.agents], np.float64)
        observation, info = self._look(seen, infos)
        info |= {AGENT_REWARDS: earned, AGENT_TRUNCATIONS: cut_off}
        return observation, float(earned.mean()), is_over and not cut_off.any(), bool(cut_off.any()), info

    def render(self) -> Any:
        return self.game.render()

    def close(self) -> None:
        self.game.close()

    def _action_masks(self) -> np.ndarray:
        return np.array([self._anything if mask is None or not mask.any() else mask for mask in self._masks])

    def _new_rows(self) -> Any:
        return create_empty_array(self.agent_observation_space, len(self.agents))

    def _look(self, seen: dict[Any, Any], infos: dict[Any, Any]) -> tuple[Any, dict[str, Any]]:
        views = [split_mask(seen.get(agent, self._blank), infos.get(agent, {})) for agent in self.agents]
        self._masks = [mask for _, mask in views]
        return concatenate(self.agent_observation_space, [view for view, _ in views], self._new_rows()), {}


class EachAgent(VecEnvWrapper):
    """Gives each agent of each `Team` a slot of its own. All of them report the team's episode."""

    def __init__(self, venv: VecEnv, team: Team) -> None:
        super().__init__(venv, team.agent_observation_space, team.agent_action_space)
        self._size = len(team.agents)
        self.num_envs = venv.num_envs * self._size

    def reset(self) -> VecEnvObs:
        return self._spread(self.venv.reset())  # type: ignore[no-any-return]

    def step_async(self, actions: np.ndarray) -> None:
        self.venv.step_async(actions.reshape(self.venv.num_envs, *self.venv.action_space.shape or ()))

    def step_wait(self) -> VecEnvStepReturn:
        observations, _, dones, team_infos = self.venv.step_wait()
        rewards = np.concatenate([info[AGENT_REWARDS] for info in team_infos], dtype=np.float32)
        infos = [self._agent_info(info, agent) for info in team_infos for agent in range(self._size)]
        return self._spread(observations), rewards, dones.repeat(self._size), infos

    def _spread(self, observations: Any) -> Any:
        if isinstance(observations, dict):
            return {key: self._spread(part) for key, part in observations.items()}
        return observations.reshape(-1, *observations.shape[2:])

    def _agent_info(self, team_info: dict[str, Any], agent: int) -> dict[str, Any]:
        info: dict[str, Any] = {"TimeLimit.truncated": bool(team_info[AGENT_TRUNCATIONS][agent])}
        for key in team_info.keys() & {"terminal_observation", ACTION_MASK}:
            rows = team_info[key]
            info[key] = {name: part[agent] for name, part in rows.items()} if isinstance(rows, dict) else rows[agent]
        return info | ({"episode": team_info["episode"]} if "episode" in team_info else {})
