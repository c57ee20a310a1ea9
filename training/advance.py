"""The one way that anything is trained: advance a run to a step."""

import math
import shutil
import time
import traceback
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from statistics import fmean

import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.logger import KVWriter, Logger, make_output_format

from rlathlon.algorithms.advising.callback import Advising
from rlathlon.algorithms.base.state import separate_randomness
from rlathlon.algorithms.base.stock import helpers_of
from rlathlon.algorithms.catalogue import catalogue_entry
from rlathlon.common.errors import DIVERGED, DivergedError, one_line
from rlathlon.common.files import read_json, remove_partial_files, write_json
from rlathlon.common.inputs.watching import watching
from rlathlon.common.masking import masked
from rlathlon.common.resources import descendants
from rlathlon.common.seeding import Role, derive_seed
from rlathlon.common.settings.paths import relative_path
from rlathlon.tracking.run_folder import LeaseHeldError, RunFolder
from rlathlon.training.attempt import Attempt, Control, Paused, Trainee
from rlathlon.training.budget import learn_to_budget
from rlathlon.training.build import backend_of, build_trainee
from rlathlon.training.devices import require_device, require_on_device
from rlathlon.training.divergence import is_nan_complaint
from rlathlon.training.events import Cause, Event, Failure
from rlathlon.training.guidance.preparing import Guidance
from rlathlon.training.input_guard import InputGuard
from rlathlon.training.params.reading import resolve_settings
from rlathlon.training.params.settings import Settings
from rlathlon.training.persistence.saved_models import SavedModel, save_model
from rlathlon.training.persistence.warm_runs import WarmRuns
from rlathlon.training.provenance import machine
from rlathlon.training.recorder import Recorder
from rlathlon.training.scoring.final_score import Scoring, score_model
from rlathlon.training.scoring.random_play import random_returns
from rlathlon.training.spec import RunSpec
from rlathlon.training.supervisor import Supervisor


def advance(spec: RunSpec, folder: RunFolder, control: Control, warm_runs: WarmRuns | None = None) -> Event:
    """Do what is left of the run, or stop early as `control` says. Returns the run's last event."""
    try:
        with folder.lease(), watching() as reads:
            guard = InputGuard(spec, folder, reads, control.earlier_reads)
            return _Advance(Attempt(spec, folder, folder.written_status(), control, guard), warm_runs).run()
    except LeaseHeldError:
        return Event(spec.id, "busy", folder.written_status().steps)


class _Advance:
    def __init__(self, attempt: Attempt, warm_runs: WarmRuns | None) -> None:
        self._attempt, self._spec, self._folder, self._status = attempt, attempt.spec, attempt.folder, attempt.status
        self._control, self._guard, self._check = attempt.control, attempt.guard, attempt.check
        self._warm_runs = warm_runs

    def run(self) -> Event:
        spec, status = self._spec, self._status
        try:
            remove_partial_files(self._folder.path)
            last = self._outcome()
        except Paused:
            status.state = "failed" if status.diverged else "interrupted"
            last = Event(spec.id, "paused", status.steps)
        except (Exception, SystemExit) as error:
            with suppress(OSError):
                traceback.print_exc()
            last = Failure.of(error, spec.secrets).event(spec.id, status.steps)
            status.state, status.error = "failed", last.message
        status.ended = time.time()
        with suppress(OSError):  # it then reads as interrupted, or as done if it has its score
            self._folder.write_status(status)
        return last

    def _outcome(self) -> Event:
        """A run that has diverged is not trained again. Else only its luckiest attempt would count."""
        spec, status, score_path = self._spec, self._status, self._folder.score(self._spec.evaluation.score_key)
        try:
            if not score_path.exists() and (not status.diverged or self._folder.final.model.exists()):
                status.diverged = False
                self._train_and_score(score_path)
        except Exception as error:
            if not (isinstance(error, DivergedError) or is_nan_complaint(error)):
                raise
            traceback.print_exc()
            self._guard.check()
            status.error = one_line(error if isinstance(error, DivergedError) else DivergedError(DIVERGED))
            status.diverged = True
        if score_path.exists():
            status.state = "done"
            return Event(spec.id, "done", status.steps, read_json(score_path)["score"])
        if status.random_score is None:
            status.random_score = self._random_score()
        status.state = "failed"
        return Event(spec.id, "failed", status.steps, message=status.error or "")

    def _random_score(self) -> float | None:
        reference = self._spec.task.reference()
        if reference is not None and reference.random is not None:
            return reference.random
        score = fmean(random_returns(self._spec.task, self._check))
        return score if math.isfinite(score) else None

    def _train_and_score(self, score_path: Path) -> None:
        spec, folder, status = self._spec, self._folder, self._status
        trained = folder.final.model.exists()
        self._describe(has_begun=trained or bool(folder.checkpoint_steps()))
        status.state, status.started = "running", status.started or time.time()
        status.error, status.ended = None, None
        status.attempts += not trained
        folder.write_status(status)

        torch.set_num_threads(spec.cores)
        require_device(spec.device)
        settings = resolve_settings(spec.setup.algorithm, spec.setup.params)
        self._guard.check()
        if trained:
            self._control.report(Event(spec.id, "started", status.steps, message="scoring the trained model"))
        else:
            with ExitStack() as cleanup:
                self._train(settings, cleanup)
        # One at the last step was kept on purpose, perhaps by another suite.
        is_wanted = spec.checkpointing.keep or status.keeps_state or folder.saved_steps() >= status.steps
        if not is_wanted and folder.checkpoints.exists():
            shutil.rmtree(folder.checkpoints)

        saved = SavedModel(folder.final.model, trust_pickles=not trained, of_a_run=True)  # this very call's own file
        normalizer, asked = folder.final.normalizer if settings.normalization else None, spec.evaluation
        how = Scoring(normalizer, settings.wrapping, spec.seed, asked.final_episodes, asked.deterministic, asked.grid)
        scored = score_model(saved, settings.algorithm_class, spec.task, how._replace(device=spec.device), self._check)
        self._guard.check()
        write_json(score_path, masked(scored, spec.variables))

    def _describe(self, *, has_begun: bool) -> None:
        """The versions on record stay those that the run began with."""
        folder, description = self._folder, self._spec.to_json()
        if origin := description["folder"]:  # this finds it again when both have been moved
            description["folder_from_here"] = relative_path(origin, folder.path)
        if has_begun:
            description["protocol"] = (read_json(folder.spec) or description)["protocol"]
        if not (has_begun and folder.provenance.exists()):
            write_json(folder.provenance, machine() | {"git": self._spec.origin.get("git")})
        write_json(folder.spec, description)

    def _train(self, settings: Settings, cleanup: ExitStack) -> None:
        spec, folder, status = self._spec, self._folder, self._status
        sources = {key: folder.path.parent / place for key, place in spec.sources.items()}
        guidance = Guidance(spec.task, settings, spec.seed, sources, self._check, self._tell)
        earlier_processes = descendants()
        if self._warm_runs is None or (trainee := self._warm_runs.take(spec, folder, cleanup)) is None:
            wrappers, callbacks = guidance.wrappers(), guidance.callbacks()
            trainee = build_trainee(spec.task, settings, spec.seed, cleanup, None, wrappers, callbacks, spec.cores)
        model = trainee.model
        if settings.device is not None:
            require_on_device(model, settings.device)
        recorder = Recorder(self._attempt, model, settings.wrapping)
        model.set_logger(Logger(None, [recorder, *self._own_outputs(model)]))
        with closing(model.logger):
            supervisor = Supervisor(self._attempt, trainee, recorder)
            was_repeatable = status.repeatable or not folder.checkpoint_steps()
            status.repeatable = was_repeatable and self._is_vouched_for(settings, model)
            resumed = self._resume(supervisor, trainee)
            if not resumed:
                with separate_randomness(model, spec.seed):  # loading a model seeds the global generators
                    guidance.start(model)
            if not resumed or status.borrowed_steps is None:
                status.borrowed_steps, status.borrowed_cpu_seconds = guidance.borrowed()
            status.curve_keys = sorted({*(status.curve_keys if resumed else ()), spec.evaluation.curve_key})
            status.steps, status.backend = model.num_timesteps, backend_of(model)
            folder.write_status(status)
            self._control.report(Event(spec.id, "started", status.steps, recorder.latest_score))
            try:
                learn_to_budget(model, spec, [supervisor, *trainee.callbacks], resumed=resumed)
            except Paused:
                if self._warm_runs is not None and self._can_stay_warm(trainee, earlier_processes):
                    self._warm_runs.keep(spec, folder, trainee, cleanup)
                raise
            if model.num_timesteps < spec.steps or not supervisor.has_been_called:
                reached = f"step {model.num_timesteps} of {spec.steps}"
                raise RuntimeError(f"learn() returned at {reached}, or ignored its callback")
            status.backend = backend_of(model)  # what has happened may differ from what was foreseen
            supervisor.finish()
        folder.write_status(status)
        for advising in (each for each in trainee.callbacks if isinstance(each, Advising) and each.periods):
            from rlathlon.training.guidance.heat_maps import write_heat_maps  # few runs need Matplotlib

            write_heat_maps(advising, folder)
        self._guard.check()
        save_model(model, folder.final)
        if status.keeps_state and not spec.checkpointing.keep:
            supervisor.drop_older_checkpoint()

    def _can_stay_warm(self, trainee: Trainee, earlier_processes: set[int]) -> bool:
        """Only if going on from memory is known to equal going on from the checkpoint, and it blocks nobody."""
        spec, steps = self._spec, trainee.model.num_timesteps
        is_all_ours = not (spec.inputs.has_own_code or spec.sources or trainee.callbacks)
        # A last rollout that is cut short has changed the model's settings by the time of the pause.
        is_unchanged = not spec.setup.model.passes(spec.steps) or spec.steps - steps >= (spec.setup.model.rollout or 1)
        is_saved = steps == self._folder.saved_steps() > 0 and not self._control.stop.is_set()
        holds_nothing = not spec.servers_taken and descendants() <= earlier_processes
        return self._status.repeatable and is_all_ours and is_unchanged and is_saved and holds_nothing

    def _own_outputs(self, model: BaseAlgorithm) -> list[KVWriter]:
        """What `verbose` and `tensorboard_log` ask for. The first ends up in the run's log.txt."""
        outputs = [make_output_format("stdout", str(self._folder.path))] if model.verbose else []
        if model.tensorboard_log is not None:
            outputs.append(make_output_format("tensorboard", str(Path(model.tensorboard_log) / self._spec.id)))
        return outputs

    def _is_vouched_for(self, settings: Settings, model: BaseAlgorithm) -> bool:
        entry, began_on = catalogue_entry(self._spec.setup.algorithm), read_json(self._folder.provenance)
        return (
            entry is not None
            and entry.resumes_exactly
            and model.device.type == "cpu"
            and not helpers_of(model)
            and self._spec.task.resumes_exactly
            and not settings.has_users_parts()
            and all(began_on[key] == machine()[key] for key in ("versions", "processor"))
            and read_json(self._folder.spec)["protocol"]["versions"] == self._spec.setup.protocol["versions"]
        )

    def _resume(self, supervisor: Supervisor, trainee: Trainee) -> bool:
        """Bring everything to the checkpoint. Without one, clear the folder for a start from step 0."""
        status, earlier_warnings = self._status, len(self._status.warnings)
        same_episodes = supervisor.resume(self._warn)
        self._folder.drop_models_after(step := trainee.model.num_timesteps)
        if same_episodes is None:
            for path in self._folder.records:
                path.unlink(missing_ok=True)
            status.cpu_seconds, status.resumes = 0.0, []
            if len(status.warnings) > earlier_warnings:
                self._warn("no checkpoint is left, so it starts again from step 0")
            return False
        if not same_episodes:
            for index, venv in enumerate(trainee.venvs):
                venv.seed(derive_seed(self._spec.seed, Role.RESTARTED_ENV, step) + index)
            status.repeatable = False
            how = "not exactly: its environments could not be restored, and start new episodes"
        elif helpers_of(trainee.model):
            how = "not exactly: it has its replay, counters and schedules, but its actors start new episodes"
        else:
            how = "exactly" if status.repeatable else "with no guarantee that it equals an unbroken run"
        status.resumes.append({"step": step, "exact": status.repeatable} | machine())
        cause = Cause.EXACT_RESUME if status.repeatable else None
        self._control.report(Event(self._spec.id, "note", step, None, f"resumed at step {step:,}, {how}", cause))
        return True

    def _tell(self, text: str) -> None:
        self._control.report(Event(self._spec.id, "note", message=text))

    def _warn(self, text: str) -> None:
        self._status.warnings.append(text)
        self._tell(f"warning: {text}")
