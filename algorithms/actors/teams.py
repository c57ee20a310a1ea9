"""The two places where a learner's actors and evaluator can work: in its own process, or in one each."""

import logging
import pickle
import queue
import tempfile
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol

import cloudpickle
import numpy as np
from stable_baselines3.common.utils import set_random_seed

from rlathlon.algorithms.actors.actor_copy import ActorCopy
from rlathlon.algorithms.actors.exploration import Explorer, Noise, Order
from rlathlon.algorithms.actors.helper import Message
from rlathlon.algorithms.actors.helper_process import HelperProcess
from rlathlon.algorithms.actors.playing import Candidate, EnvFactory, Player, Step, Tester, new_venv
from rlathlon.algorithms.actors.shared_weights import SharedWeights
from rlathlon.common.subprocesses import Exit, Inbox

_log = logging.getLogger("rlathlon")

_ORDERS_AHEAD = 2  # so that an actor plays on while the learner takes in its last episode
_FAILURES_IN_A_ROW = 3
_SECONDS_BETWEEN_ROUNDS = 0.05
_EVALUATOR = -1


class Learner(Protocol):
    """What a team needs of it."""

    helper_cpu_seconds: float
    replaced_helpers: int
    rebuild_every: int | None
    actor_timeout: float

    def _order(self) -> Order: ...

    def _weights(self) -> np.ndarray: ...

    def _new_actor_seed(self) -> int: ...

    def _judge(self, candidate: Candidate, score: float) -> None: ...


class Team(Protocol):
    def next_step(self, patience: float) -> Step | None:
        """The steps of an episode come in a row. None if there is none within `patience` seconds."""

    def test(self, candidate: Candidate) -> None: ...

    def finish_testing(self) -> None: ...


@dataclass(frozen=True)
class InProcess:
    learner: Learner
    player: Player
    tester: Tester | None

    def next_step(self, patience: float) -> Step:
        return self.player.step()

    def test(self, candidate: Candidate) -> None:
        assert self.tester is not None
        self.learner._judge(candidate, self.tester.score(candidate.weights))

    def finish_testing(self) -> None:
        """No test is ever left waiting."""


class _Acting:
    """An actor's job, in its own process."""

    def __init__(
        self,
        actor: ActorCopy,
        noise: Noise,
        seed: int,
        factory: EnvFactory,
        rebuild_every: int | None,
        weights: Path,
        show_life: Callable[[], None],
    ) -> None:
        set_random_seed(seed)  # or simulators that draw from the global generators might all draw alike
        shared, self._venv, self._show_life = SharedWeights(weights), new_venv(factory), show_life
        self._venv.seed(seed)
        explorer, first = Explorer(actor, noise, seed + 1), self._venv.reset()
        actor.act(first)  # it compiles now, while the long limit for starting holds
        self._player = Player(self._venv, first, explorer, lambda: (self._order, shared.read()), factory, rebuild_every)

    def __call__(self, order: Order) -> list[Step]:
        self._order, steps = order, list[Step]()
        while not steps or steps[-1].summary is None:
            self._show_life()
            steps.append(self._player.step())
        return steps

    def close(self) -> None:
        self._venv.close()


class _Testing:
    """The evaluator's job, in its own process."""

    def __init__(self, tester: Tester, weights: Path, show_life: Callable[[], None]) -> None:
        self._tester, self._shared, self._show_life = tester, SharedWeights(weights), show_life
        tester.warm_up()

    def __call__(self, order: None) -> float:
        return self._tester.score(self._shared.read(), self._show_life)

    def close(self) -> None:
        """Each test closes its own simulator."""


class InProcesses:
    """An actor gets a new order when the learner begins on its last episode, so none runs far ahead."""

    def __init__(
        self, learner: Learner, actor: ActorCopy, noises: list[Noise], factory: EnvFactory, tester: Tester | None
    ) -> None:
        self._learner, self._actor, self._noises, self._factory = learner, actor, noises, factory
        self._tester, self._rebuild_every, self._timeout = tester, learner.rebuild_every, learner.actor_timeout
        self._folder = tempfile.TemporaryDirectory(prefix="rlathlon-actors-", ignore_cleanup_errors=True)
        self._path = Path(self._folder.name)
        self._latest, self._tested = (SharedWeights.create(self._path / name, learner._weights()) for name in "lt")
        self._inbox: Inbox = queue.SimpleQueue()
        self._episodes: deque[tuple[HelperProcess, bytes]] = deque()
        self._steps: deque[Step] = deque()
        self._under_test: Candidate | None = None
        self._next_to_test: Candidate | None = None
        self.helpers: dict[int, HelperProcess] = {}
        self._failures = dict.fromkeys(range(len(noises)), 0) | ({_EVALUATOR: 0} if tester else {})
        self._last_round = time.monotonic()

    def start(self) -> None:
        for post in self._failures:
            self._launch(post)

    def next_step(self, patience: float) -> Step | None:
        self._attend(0 if self._steps or self._episodes else patience)
        if not self._steps and self._episodes:
            helper, episode = self._episodes.popleft()
            self._steps.extend(pickle.loads(episode))
            if helper in self.helpers.values():
                helper.give(self._learner._order())
        return self._steps.popleft() if self._steps else None

    def test(self, candidate: Candidate) -> None:
        """If the evaluator is busy, it takes the place of any other that waits."""
        self._next_to_test = candidate
        self._start_test()

    def finish_testing(self) -> None:
        for post in range(len(self._noises)):
            self.helpers.pop(post).end()
        while self._under_test is not None:
            self._attend(_SECONDS_BETWEEN_ROUNDS)

    def close(self) -> None:
        for helper in self.helpers.values():
            helper.ask_to_stop()
        deadline = time.monotonic() + 1.0
        for helper in self.helpers.values():
            helper.end(max(0, deadline - time.monotonic()))
        self._latest.close()
        self._tested.close()
        self._folder.cleanup()

    def _launch(self, post: int) -> None:
        if self._tester is not None and post == _EVALUATOR:
            job: object = partial(_Testing, self._tester, self._path / "t")
        else:
            noise, seed = self._noises[post], self._learner._new_actor_seed()
            job = partial(_Acting, self._actor, noise, seed, self._factory, self._rebuild_every, self._path / "l")
        (brief := self._path / f"brief{post}").write_bytes(cloudpickle.dumps(job))
        self.helpers[post] = helper = HelperProcess(brief, self._timeout, self._inbox)
        for _ in range(0 if post == _EVALUATOR else _ORDERS_AHEAD):
            helper.give(self._learner._order())

    def _start_test(self) -> None:
        if self._under_test is None and self._next_to_test is not None:
            self._under_test, self._next_to_test = self._next_to_test, None
            self._tested.write(self._under_test.weights)
            self.helpers[_EVALUATOR].give(None)

    def _attend(self, patience: float) -> None:
        with suppress(queue.Empty):
            if patience:
                self._hear(*self._inbox.get(timeout=patience))
        while not self._inbox.empty():
            self._hear(*self._inbox.get())
        if (elapsed := time.monotonic() - self._last_round) < _SECONDS_BETWEEN_ROUNDS:
            return
        self._last_round += elapsed
        self._latest.write(self._learner._weights())
        for post, helper in list(self.helpers.items()):
            # Time in which the learner did not listen, such as after Ctrl-Z, is not held against them.
            if helper.unanswered:
                helper.silence += min(elapsed, 1.0)
            if helper.has_hung():
                self._replace(post)

    def _hear(self, helper: HelperProcess, message: Message | Exit) -> None:
        post = next((post for post, known in self.helpers.items() if known is helper), None)
        if post is None:
            return
        if isinstance(message, Exit):
            self._replace(post)
            return
        self._learner.helper_cpu_seconds += message.cpu_seconds - helper.cpu_seconds
        helper.cpu_seconds, helper.silence, helper.has_started = message.cpu_seconds, 0.0, True
        if message.kind == "error":
            helper.error = pickle.loads(message.content)
        elif message.kind == "result":
            helper.unanswered, self._failures[post] = helper.unanswered - 1, 0
            if post == _EVALUATOR:
                self._conclude_test(pickle.loads(message.content))
            else:
                self._episodes.append((helper, message.content))

    def _conclude_test(self, score: float | None) -> None:
        candidate, self._under_test = self._under_test, None
        if candidate is not None and score is not None:
            self._learner._judge(candidate, score)
        self._start_test()

    def _replace(self, post: int) -> None:
        """Its unfinished episode or test is lost."""
        (helper := self.helpers[post]).end()
        event = f"{'the evaluator' if post == _EVALUATOR else f'actor {post}'} {helper.fate()}"
        self._failures[post] += 1
        if self._failures[post] >= _FAILURES_IN_A_ROW:
            raise RuntimeError(f"{event}, and so did the {_FAILURES_IN_A_ROW - 1} before it, with nothing done")
        _log.warning("%s, and is replaced.", event)
        self._learner.replaced_helpers += 1
        self._launch(post)
        if post == _EVALUATOR:
            self._conclude_test(None)
