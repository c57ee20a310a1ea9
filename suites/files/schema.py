"""What a suite file may say."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict

from rlathlon.suites.files.values import (
    Count,
    Data,
    Duration,
    FilePath,
    FreeText,
    Interval,
    OptionGrid,
    Preset,
    Retries,
    Seeds,
    Text,
    Truth,
    Videos,
    entries_of,
    key,
    section_of,
)
from rlathlon.training.spec import Checkpointing, Patience


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class TaskEntry(Section):
    id: Text = key("Such as classic/CartPole, or a Gymnasium id. `rlathlon list tasks` names them.")
    label: Text | None = key("Its name in tables and MLflow.", None)
    options: Data = key("For training and evaluation alike. `rlathlon describe` names them.", {})
    steps: Count | None = key("Its budget, in place of the file's `steps`.", None)
    grid: OptionGrid = key("In place of `evaluation.grid`.", None)


class AlgorithmEntry(Section):
    id: Text = key("Such as ppo, sb3:SAC or my_module:MyPPO. `rlathlon list algorithms` names them.")
    label: Text | None = key("Its name in tables and MLflow.", None)
    params: Data = key("Constructor arguments, and the runner's keys such as n_envs and normalize.", {})
    preset: Preset = key("false for none, or whose presets to borrow.", True)
    zoo: FilePath | None = key("One of RL Zoo's files, in place of the preset.", None)
    cores: Count = key("torch's threads for each run.", 1)


class EvaluationSection(Section):
    every: Count | None = key("Steps between evaluations. Default: a tenth of the budget.", None)
    episodes: Count | None = key("Of each evaluation. Default: 5.", None)
    final_episodes: Count | None = key("Behind the final score. Default: `episodes` if given, else 20.", None)
    deterministic: Truth | None = key("Whether to take the likeliest action. Default: the task's rule.", None)
    grid: OptionGrid = key("Values of one or two options to score the final model at, like {g: [2, 10]}.", None)


class CheckpointSection(Section):
    every: Interval = key("Steps, or a time.", Checkpointing())
    keep: Truth = key("Whether a finished run keeps its checkpoints.", False)


class RunKeys(Section):
    """What suites and studies both say."""

    name: Text = key("Also the MLflow experiment. Default: the file's name.")
    description: FreeText = key("Free text.", "")
    folder: FilePath | None = key("Where modules and files are looked for. Default: the file's own.", None)
    tasks: Annotated[tuple[TaskEntry, ...], entries_of(TaskEntry)] = key("Each an id, or a mapping with one.")
    seeds: Seeds = key("A count, or a list.", (0,))
    steps: Count | None = key("The budget in environment steps, like 20000, 20k or 1.5M.", None)
    evaluation: Annotated[EvaluationSection, section_of(EvaluationSection)] = key(
        "How curves and final scores are made.", EvaluationSection()
    )
    checkpoint: Annotated[CheckpointSection, section_of(CheckpointSection)] = key(
        "When a run is saved. Default: every minute.", CheckpointSection()
    )
    timeout: Duration = key("How long a run may go without progress, like 30min. Default: 1h.", Patience.timeout)
    retries: Retries = key("For a run that crashes or hangs.", Patience.retries)


class SuiteFile(RunKeys):
    algorithms: Annotated[tuple[AlgorithmEntry, ...], entries_of(AlgorithmEntry)] = key(
        "Each an id, or a mapping with one."
    )
    skip_unfit: Truth = key("Whether to pass over a task whose actions an algorithm cannot take.", False)
    report: Truth = key("Whether it ends with a report.", True)
    videos: Videos = key("For how many seeds to make one.", 0)
