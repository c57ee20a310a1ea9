"""Writes a run's policy as ONNX, once the file has been seen to act as the run's evaluation does."""

import importlib.util
import io
import warnings
from contextlib import closing
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm

from rlathlon.adapters import find_task
from rlathlon.adapters.generic.parallel_env import Team
from rlathlon.adapters.wrappers.plain_spaces import PlainSpaces
from rlathlon.algorithms.binding.acting import actor
from rlathlon.algorithms.binding.inputs import parts_of
from rlathlon.algorithms.masking.masks import heeds_masks, mask_reader
from rlathlon.common.errors import InputError, install_hint, one_line
from rlathlon.common.files import write_bytes
from rlathlon.common.inputs.imports import searching
from rlathlon.tracking.run_folder import RunFolder
from rlathlon.training.exporting.policy_graph import ACTION, MASKS, NEXT, OBSERVATION, PolicyGraph, name_of
from rlathlon.training.persistence.saved_models import SavedModel, load_normalizer
from rlathlon.training.scoring.evaluation import Evaluator
from rlathlon.training.scoring.rescoring import Changes, model_files, settings_for_acting, spec_as_moved

_OPSET, _CHECKED_STEPS = 17, 200
_TOLERANCE = 1e-3  # of a continuous action, beside its size
_MOST_TIES = 2  # steps at which two discrete actions may be so close that rounding decides


class _Witness(gym.Wrapper[Any, Any, Any, Any]):
    """Next to the task. It has the latest observation, and the latest action as the task got it."""

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self.observation, info = self.env.reset(seed=seed, options=options)
        return self.observation, info

    def step(self, action: Any) -> Any:
        self.action = np.array(action)
        self.observation, *_ = result = self.env.step(action)
        return result


def export_run(folder: RunFolder, out: Path, changes: Changes, *, dry_run: bool) -> dict[str, Any]:
    if not all(map(importlib.util.find_spec, ("onnx", "onnxruntime"))):
        raise InputError(f"export needs an extra. {install_hint('onnx onnxruntime', 'onnx')}")
    if out.suffix.lower() != ".onnx":
        raise InputError(f"{out}: is not the name of an ONNX file. End it with .onnx.")
    files, spec = model_files(folder, best=changes.best, step=changes.step), spec_as_moved(folder)
    with searching(spec["folder"]):
        task, settings = find_task(spec["task"], spec["options"]), settings_for_acting(spec)
        wrappers = (*settings.wrapping.env, *settings.wrapping.vec_env)
        if foreign := [part.kind.__name__ for part in wrappers if part.kind is not PlainSpaces]:
            mend = "Make it a part of the environment, and train on that."
            raise InputError(f"{folder.path.name}: acts through {foreign[0]}, which no ONNX file can hold. {mend}")
        saved = SavedModel(files.model, trust_pickles=changes.trust_pickles, of_a_run=True)
        model = saved.load(settings.algorithm_class, "cpu")
        statistics = load_normalizer(files.normalizer) if settings.normalization else None
        task.try_out()
        witness = _Witness(task.make())
        with closing(Evaluator(lambda: witness, statistics, settings.wrapping)) as evaluator:
            team = witness.unwrapped
            if isinstance(team, Team):
                raw = team.agent_observation_space, team.agent_action_space
            else:
                raw = witness.observation_space, witness.action_space
            has_masks = heeds_masks(model) and mask_reader(evaluator.venv) is not None
            is_sampled = not spec["evaluation"]["deterministic"] and isinstance(raw[1], gym.spaces.Discrete)
            graph = PolicyGraph(model, raw, evaluator.venv, statistics, has_masks=has_masks, has_preferences=is_sampled)
            try:
                session = _open(content := _traced(graph))
                problem = _difference(session, graph, model, evaluator, witness)
            except Exception as error:
                problem = one_line(error)
    if problem:
        mend = "Its policy must be plain torch, with no branch that depends on a tensor, and the stock `predict`."
        raise InputError(f"{folder.path.name}: cannot be exported ({problem}). {mend}")
    if not dry_run:
        try:
            out.parent.mkdir(parents=True, exist_ok=True)
            write_bytes(out, content)
        except OSError as error:
            raise InputError(f"{out}: cannot be written ({error.strerror}). Give another --out.") from error
    written = {"path": str(out), "step": model.num_timesteps}
    return written | {"inputs": _described(session.get_inputs()), "outputs": _described(session.get_outputs())}


def _traced(graph: PolicyGraph) -> bytes:
    graph.eval()
    graph.policy.set_training_mode(False)
    names, file = list(graph.examples), io.BytesIO()
    # The warnings are of checks on shapes, which hold for any batch, and of this exporter's age. The newer one cannot
    # trace torch's distributions.
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            graph, tuple(graph.examples.values()), file, input_names=names, output_names=graph.outputs,  # type: ignore[arg-type]
            dynamic_axes={name: {0: "batch"} for name in (*names, *graph.outputs)}, opset_version=_OPSET, dynamo=False,
        )  # fmt: skip
    return file.getvalue()


def _open(content: bytes) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])


def _described(arguments: Any) -> dict[str, str]:
    def shape(argument: Any) -> str:
        return " x ".join(["batch", *(str(length) for length in argument.shape[1:])])

    return {each.name: f"{each.type.removeprefix('tensor(').rstrip(')')}, {shape(each)}" for each in arguments}


def _difference(
    session: Any, graph: PolicyGraph, model: BaseAlgorithm, evaluator: Evaluator, witness: _Witness
) -> str | None:
    """The model plays as in an evaluation, and the file is asked for each of its actions."""
    venv, new_actor, ties = evaluator.start(0), actor(model, deterministic=True), 0
    read_masks, used = mask_reader(venv) if MASKS in graph.examples else None, {x.name for x in session.get_inputs()}
    shapes = {name: (venv.num_envs, *example.shape[1:]) for name, example in graph.examples.items()}
    types = {name: example.numpy().dtype for name, example in graph.examples.items()}
    observation, is_new = venv.reset(), True
    for step in range(_CHECKED_STEPS):
        if is_new:
            act, states = new_actor(), {name: np.zeros(shapes[name]) for name in graph.states}
        inputs = {name_of(OBSERVATION, key): part for key, part in parts_of(witness.observation).items()} | states
        inputs |= {MASKS: (legal := read_masks())} if read_masks else {}
        fed = {name: np.asarray(inputs[name], types[name]).reshape(shapes[name]) for name in used}
        results = dict(zip(graph.outputs, session.run(graph.outputs, fed), strict=True))
        observation, _, dones, _ = venv.step(act(observation, legal if read_masks else None))
        ours, expected = results[ACTION].ravel(), witness.action.ravel()
        if not np.allclose(ours, expected, rtol=_TOLERANCE, atol=_TOLERANCE):
            ties += 1
            if ties > _MOST_TIES or np.issubdtype(ours.dtype, np.floating):
                return f"at step {step} the file would act {ours[:4]}, and the model acts {expected[:4]}"
        states, is_new = {name: results[NEXT + name] for name in graph.states}, bool(dones[0])
    return None
