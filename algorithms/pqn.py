"""PQN: Q-learning from parallel rollouts, with no replay and no target network (Gallici et al. 2025)."""

from collections.abc import Iterable
from typing import Any, ClassVar, Self

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback, Schedule
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecEnv
from torch.nn import functional

from rlathlon.algorithms.base.constructors import has_no_images
from rlathlon.algorithms.base.fitting_spaces import has_images
from rlathlon.algorithms.base.losses import Precision, Terms, once_per_batch
from rlathlon.algorithms.base.rollout_updates import RolloutLearner
from rlathlon.algorithms.buffers.rollouts import RolloutBatch
from rlathlon.algorithms.pqn_policy import PQNPolicy
from rlathlon.common.errors import DIVERGED, DivergedError
from rlathlon.tape.taped import Taped, joined


class PQN(RolloutLearner):
    """Q-learning from many environments at once, with layer norm instead of a replay buffer and a target network.

    Override `target` or `loss` to change what it learns. The other arguments are those of SB3's PPO and DQN.

    Its targets are Q(lambda) returns, computed once for each rollout. They are the returns of generalised advantage
    estimation when a state's value is its best Q, so they bootstrap at time limits as PPO's do.

    :param learning_rate: The learning rate of its optimiser, which is RAdam.
    :param n_steps: The steps of each environment in a rollout.
    :param batch_size: The size of a minibatch.
    :param n_epochs: The passes over each rollout.
    :param q_lambda: From 0, for one-step targets, to 1, for the rewards of the whole rollout.
    :param exploration_fraction: The fraction of the budget over which epsilon falls. It changes between rollouts.
    :param policy_kwargs: Its `net_arch` is 128x128 by default, and empty after a CNN.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = dict.fromkeys(
        ("MlpPolicy", "CnnPolicy", "MultiInputPolicy"), PQNPolicy
    )
    policy: Any
    _can_retrace = True

    def __init__(
        self,
        policy: str | type[PQNPolicy],
        env: GymEnv | str,
        learning_rate: float | Schedule = 2.5e-4,
        n_steps: int = 128,
        batch_size: int = 128,
        n_epochs: int = 4,
        gamma: float = 0.99,
        q_lambda: float = 0.65,
        exploration_fraction: float = 0.5,
        exploration_initial_eps: float = 1.0,
        exploration_final_eps: float = 0.05,
        max_grad_norm: float = 10.0,
        stats_window_size: int = 100,
        tensorboard_log: str | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: torch.device | str = "auto",
        _init_setup_model: bool = True,
        *,
        precision: Precision = "float32",
    ) -> None:
        self.precision = precision
        if not (0 <= q_lambda <= 1 and exploration_fraction > 0):
            raise ValueError("q_lambda must lie between 0 and 1, and exploration_fraction above 0")
        is_on_cpu = device == "auto" and policy != "CnnPolicy" and has_no_images(self, policy, env)
        super().__init__(
            policy,  # type: ignore[arg-type]
            env,
            learning_rate=learning_rate,
            n_steps=n_steps,
            gamma=gamma,
            gae_lambda=q_lambda,
            ent_coef=0.0,
            vf_coef=1.0,
            max_grad_norm=max_grad_norm,
            use_sde=False,
            sde_sample_freq=-1,
            stats_window_size=stats_window_size,
            tensorboard_log=tensorboard_log,
            policy_kwargs=policy_kwargs,
            verbose=verbose,
            seed=seed,
            device="cpu" if is_on_cpu else device,
            _init_setup_model=False,
            supported_action_spaces=(spaces.Discrete,),
        )
        if policy == "CnnPolicy" and env is not None and not has_images(self.observation_space):
            raise ValueError("CnnPolicy needs images as observations. Use MlpPolicy")
        self.batch_size, self.n_epochs, self.q_lambda = batch_size, n_epochs, q_lambda
        self.exploration_initial_eps, self.exploration_final_eps = exploration_initial_eps, exploration_final_eps
        self.exploration_fraction, self.exploration_rate = exploration_fraction, exploration_initial_eps
        if _init_setup_model:
            self._setup_model()

    @once_per_batch
    def q_values(self, batch: RolloutBatch) -> torch.Tensor:
        """Return the value of every action in the batch's states. A second call costs nothing."""
        return self.policy.q_net(batch.observations)  # type: ignore[no-any-return]

    def target(self, batch: RolloutBatch) -> torch.Tensor:
        """Return the column that the values of the batch's actions should have. No gradient flows through it."""
        return batch.returns[:, None]

    def loss(self, batch: RolloutBatch) -> Terms:
        """Return named scalars, whose sum is minimised."""
        return {"loss": functional.mse_loss(self.q_values(batch).gather(1, batch.actions.long()), self.target(batch))}

    def _update(self, batch: RolloutBatch, indices: Any) -> None:
        self._minimise(self.loss(batch), self.policy.optimizer, max_norm=self.max_grad_norm)

    def _update_tapes(self) -> Iterable[Taped]:
        return self._tapes_for(self._update, self._tables().size, self.batch_size)

    def train(self) -> None:
        self._binding.has_updated = True
        if not np.isfinite(self.rollout_buffer.returns).all():
            raise DivergedError(DIVERGED)
        with self._binding.lull:
            self._begin_update()
            epochs = [self._epoch(self._update, self.batch_size) for _ in range(self.n_epochs)]
        self._n_updates += self.n_epochs
        self._record_update(joined(epochs))

    def collect_rollouts(self, env: VecEnv, callback: BaseCallback, rollout_buffer: Any, n_rollout_steps: int) -> bool:
        """Epsilon is the same throughout a rollout."""
        falling = LinearSchedule(self.exploration_initial_eps, self.exploration_final_eps, self.exploration_fraction)
        self.exploration_rate = falling(max(0.0, 1 - self.num_timesteps / self._total_timesteps))
        self.logger.record("rollout/exploration_rate", self.exploration_rate)
        self.policy.epsilon.fill_(self.exploration_rate)
        rollout_buffer.gae_lambda = self.q_lambda
        return super().collect_rollouts(env, callback, rollout_buffer, n_rollout_steps)

    def predict(
        self, observation: Any, state: Any = None, episode_start: np.ndarray | None = None, deterministic: bool = False
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        """Unless `deterministic`, it explores as it did in its last rollout."""
        self.policy.epsilon.fill_(self.exploration_rate)
        return super().predict(observation, state, episode_start, deterministic)

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int = 1,
        tb_log_name: str = "PQN",
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        """As SB3's."""
        return super().learn(total_timesteps, callback, log_interval, tb_log_name, reset_num_timesteps, progress_bar)
