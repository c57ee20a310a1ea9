"""The one way that anything is trained: advance a run to a step."""

import time
import traceback
from contextlib import closing
from pathlib import Path

import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.logger import KVWriter, Logger, make_output_format
from stable_baselines3.common.vec_env import VecEnv

from rlathlon.algorithms.catalogue import catalogue_entry
from rlathlon.common.errors import one_line
from rlathlon.common.files import read_json, remove_partial_files, write_json
from rlathlon.common.seeding import Role, derive_seed
from rlathlon.tracking.run_folder import LeaseHeldError, RunFolder, Status
from rlathlon.training.build import backend_of, build_model, build_vec_env
from rlathlon.training.checkpoint import Checkpoint
from rlathlon.training.evaluation import Evaluator
from rlathlon.training.provenance import machine
from rlathlon.training.recorder import Recorder
from rlathlon.training.saved_models import save_model
from rlathlon.training.scoring import score_file
from rlathlon.training.settings import Settings, resolve_settings
from rlathlon.training.spec import Event, RunSpec
from rlathlon.training.supervisor import Control, Paused, Supervisor


def advance(spec: RunSpec, folder: RunFolder, control: Control) -> Event:
    """Do what is left of the run, or stop early as `control` says. Returns the run's last event."""
    try:
        with folder.lease():
            return _Advance(spec, folder, control).run()
    except LeaseHeldError:
        return Event(spec.id, "busy", folder.written_status().steps)


class _Advance:
    def __init__(self, spec: RunSpec, folder: RunFolder, control: Control) -> None:
        self._spec, self._folder, self._control = spec, folder, control
        self._status: Status = folder.written_status()

    def run(self) -> Event:
        spec, status, score_path = self._spec, self._status, self._folder.score(self._spec.evaluation.score_key)
        try:
            if not score_path.exists():
                self._train_and_score(score_path)
            status.state = "done"
            last = Event(spec.id, "done", status.steps, read_json(score_path)["score"])
        except Paused:
            status.state, last = "interrupted", Event(spec.id, "paused", status.steps)
        except (Exception, SystemExit) as error:
            traceback.print_exc()
            status.state, status.error = "failed", one_line(error)
            last = Event(spec.id, "failed", status.steps, message=status.error)
        status.ended = time.time()
        self._folder.write_status(status)
        return last

    def _train_and_score(self, score_path: Path) -> None:
        spec, folder, status = self._spec, self._folder, self._status
        remove_partial_files(folder.path)
        trained = folder.final.model.exists()
        description = spec.to_json()
        if trained or folder.checkpoint.exists():  # the versions on record stay those that the run began with
            description["protocol"] = read_json(folder.spec)["protocol"]
        else:
            write_json(folder.provenance, machine() | {"git": spec.origin.get("git")})
        write_json(folder.spec, description)
        status.state, status.error, status.ended, status.started = "running", None, None, status.started or time.time()
        folder.write_status(status)

        torch.set_num_threads(spec.cores)
        with spec.task.make() as env:
            settings = resolve_settings(spec.setup.algorithm, spec.setup.params, env.observation_space)
        if trained:
            self._control.report(Event(spec.id, "started", status.steps, message="scoring the trained model"))
        else:
            with closing(build_vec_env(spec.task.make_training, settings)) as venv:
                self._train(settings, venv)
        folder.checkpoint.unlink(missing_ok=True)

        scored = score_file(
            folder.final.model,
            settings.algorithm_class,
            spec.task,
            normalizer=None if settings.runner.normalize is False else folder.final.normalizer,
            frame_stack=settings.runner.frame_stack,
            seed=spec.seed,
            episodes=spec.evaluation.final_episodes,
            deterministic=spec.evaluation.deterministic,
            check=self._control.check,
        )
        write_json(score_path, scored)

    def _train(self, settings: Settings, venv: VecEnv) -> None:
        spec, folder, status = self._spec, self._folder, self._status
        model = build_model(settings, venv, spec.seed)
        evaluator = Evaluator(spec.task, model.get_vec_normalize_env(), settings.runner.frame_stack)
        recorder = Recorder(spec, folder, model, evaluator)
        model.set_logger(Logger(None, [recorder, *self._own_outputs(model)]))
        with closing(evaluator), closing(model.logger):
            checkpoint = self._resume(model, venv)
            status.steps, status.backend = model.num_timesteps, backend_of(model)
            supervisor = Supervisor(spec, folder, status, recorder, self._control)
            if checkpoint is not None:
                supervisor.resume_from(checkpoint)
            folder.write_status(status)
            self._control.report(Event(spec.id, "started", status.steps, recorder.latest_score))
            # SB3 adds the steps already taken, so its schedules keep the whole budget as their horizon.
            model.learn(spec.steps - model.num_timesteps, supervisor, reset_num_timesteps=checkpoint is None)
            if model.num_timesteps < spec.steps or not hasattr(supervisor, "model"):
                raise RuntimeError(
                    f"learn() returned at step {model.num_timesteps} of {spec.steps}, or ignored its callback"
                )
            supervisor.finish()
        folder.write_status(status)
        save_model(model, folder.final)

    def _own_outputs(self, model: BaseAlgorithm) -> list[KVWriter]:
        """What `verbose` and `tensorboard_log` ask for. The first ends up in the run's log.txt."""
        outputs = [make_output_format("stdout", str(self._folder.path))] if model.verbose else []
        if model.tensorboard_log is not None:
            outputs.append(make_output_format("tensorboard", str(Path(model.tensorboard_log) / self._spec.id)))
        return outputs

    def _resume(self, model: BaseAlgorithm, venv: VecEnv) -> Checkpoint | None:
        """Bring the model and its environments to the checkpoint, or clear the folder for a start from step 0."""
        folder, status = self._folder, self._status
        if not folder.checkpoint.exists():
            folder.journal.cut_back(0)
            folder.best_score.unlink(missing_ok=True)
            status.cpu_seconds, status.resumes = 0.0, []
            return None
        try:
            checkpoint = Checkpoint.read(folder.checkpoint)
        except Exception as error:
            raise RuntimeError(
                f"{folder.checkpoint} is damaged ({one_line(error)}). Delete it to start again"
            ) from error
        same_episodes = checkpoint.restore(model, venv)
        entry = catalogue_entry(self._spec.setup.algorithm)
        is_vouched_for = entry is not None and entry.resumes_exactly and model.device.type == "cpu"
        is_vouched_for &= self._spec.task.resumes_exactly
        began_on = read_json(folder.provenance)
        is_vouched_for &= all(began_on[key] == machine()[key] for key in ("versions", "processor"))
        if not same_episodes:
            venv.seed(derive_seed(self._spec.seed, Role.RESTARTED_ENV, model.num_timesteps))
            how = "not exactly: its environments could not be restored, and start new episodes"
        else:
            how = "exactly" if is_vouched_for else "with no guarantee that it equals an unbroken run"
        status.resumes.append({"step": model.num_timesteps, "exact": same_episodes and is_vouched_for} | machine())
        message = f"resumed at step {model.num_timesteps:,}, {how}"
        self._control.report(Event(self._spec.id, "note", model.num_timesteps, message=message))
        return checkpoint
