"""What a suite file may say."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict

from rlathlon.suites.files import values
from rlathlon.suites.files.values import entries_of, key, section_of
from rlathlon.tracking.design import Presentation
from rlathlon.training.spec import Checkpointing, Patience


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class TaskEntry(Section):
    id: values.Text = key("A task such as `classic/CartPole`, or a Gymnasium id. `rlathlon list tasks` names them.")
    label: values.Text | None = key("Its name in tables and MLflow. It is needed when an id appears twice.", None)
    options: values.Data = key("Its options, for training and evaluation alike. `rlathlon describe` names them.", {})
    steps: values.Count | None = key("Its own budget, which replaces the file's `steps`.", None)
    grid: values.OptionGrid = key("Its own grid, which replaces `evaluation.grid`. Write `{}` for none.", None)
    sweep: values.Sweep = key("Lists of values for its options. Every combination becomes a task.", {})


class AlgorithmEntry(Section):
    id: values.Text = key(
        "An algorithm such as `ppo`, `sb3:SAC` or `my_module:MyPPO`. `rlathlon list algorithms` names them."
    )
    label: values.Text | None = key("Its name in tables and MLflow. It is needed when an id appears twice.", None)
    params: values.Data = key("Its hyperparameters, which go over its preset. Mappings are merged key by key.", {})
    preset: values.Preset = key(
        "`false` for no preset, `laptop`, or the algorithm whose presets to borrow. By default, our algorithms and "
        "their subclasses use ours, and other classes none.",
        True,
    )
    zoo: values.FilePath | None = key("One of RL Zoo's hyperparameter files, which replaces the preset.", None)
    cores: values.Count = key("The cores for each run. More than the default of 1 helps only with pictures.", 1)
    sweep: values.Sweep = key("Lists of values for keys of `params`. Every combination is run.", {})
    ablate: values.Changes = key(
        "Other values for keys of `params`. Each change is run on its own, beside the unchanged entry.", {}
    )
    compared_with: values.Text | None = key(
        "Another entry's label. This one is then compared only with that, as an ablation is.", None
    )
    task_params: Annotated[dict[str, values.Data], values.section_of(dict[str, Any])] = key(
        "Params for one task alone, by the task's label.", {}
    )


class EvaluationSection(Section):
    every: values.Count | None = key("The steps between two evaluations. Default: a tenth of the budget.", None)
    episodes: values.Count | None = key("The episodes of each evaluation. Default: 5.", None)
    final_episodes: values.Count | None = key(
        "The episodes behind the final score. Default: `episodes` if that is given, or else 20.", None
    )
    deterministic: values.Truth | None = key(
        "Whether to take the most likely action. Default: true, except on Atari.", None
    )
    grid: values.OptionGrid = key(
        "Values of one or two options at which the final model is scored too, like `{g: [2, 10]}`.", None
    )


class CheckpointSection(Section):
    every: values.Interval = key(
        "Steps, or a time such as `30s`, `5min` or `1h`. Default: one minute.", Checkpointing()
    )
    keep: values.Truth | None = key(
        "Whether a finished run keeps its checkpoints. Default: it keeps one, if that is small.", None
    )
    models_every: values.Count | None = key(
        "The steps between models that are kept along the way. Default: none are kept.", None
    )


class ReportSection(Section):
    tasks: values.Names = key(
        "The labels of the tasks to show, in order. `{label: name}` renames one. Default: all.", {}
    )
    algorithms: values.Names = key(
        "The same for the algorithms. The label of a swept or ablated entry stands for all of its runs.", {}
    )
    baseline: values.Text | None = key(
        "The label of the algorithm from which differences are measured. All pairs are still tested.", None
    )
    metrics: values.Metrics = key("Logged metrics to draw beside the score, such as `train/value_loss`.", [])
    smooth: values.Count = key(
        "The number of points in a centred moving average of each curve. Tables are never smoothed.", 1
    )
    colours: values.Colours = key('Colours by an algorithm\'s label, like `{ppo: "#0072b2"}`.', {})

    def presentation(self) -> Presentation:
        return Presentation(**self.model_dump())


class RunKeys(Section):
    """What suites and studies both say."""

    name: values.Text = key("Its name in the store, and its MLflow experiment. Default: the file's name.")
    description: values.FreeText = key("Any text.", "")
    folder: values.FilePath | None = key(
        "Where the modules and files that it names are looked for. Default: the file's own folder.", None
    )
    tasks: Annotated[tuple[TaskEntry, ...], entries_of(TaskEntry)] = key(
        "The tasks. Each is an id, or a mapping with the keys below."
    )
    seeds: values.Seeds = key(
        "A count of seeds from 0, a list, or batches like `{batch: 5, max: 30}`. Default: 1.", values.SeedList([0])
    )
    steps: values.Count | None = key(
        "The budget of each run in environment steps, like `20000`, `20k` or `1.5M`. It is required, unless each "
        "algorithm has `n_timesteps`.",
        None,
    )
    evaluation: Annotated[EvaluationSection, section_of(EvaluationSection)] = key(
        "How the learning curves and the final scores are measured.", EvaluationSection()
    )
    checkpoint: Annotated[CheckpointSection, section_of(CheckpointSection)] = key(
        "When a run is saved.", CheckpointSection()
    )
    timeout: values.Duration = key(
        "How long a run may go without progress before it counts as hung. It also limits each check of the plan, "
        "which gets at least 20 seconds. Default: `1h`.",
        Patience.timeout,
    )
    retries: values.Retries = key(
        "How often a run is retried after a crash or a hang. A new checkpoint resets the count. Default: 2.",
        Patience.retries,
    )


class SuiteFile(RunKeys):
    algorithms: Annotated[tuple[AlgorithmEntry, ...], entries_of(AlgorithmEntry)] = key(
        "The algorithms. Each is an id, or a mapping with the keys below."
    )
    compare_by: Annotated[str, values.read_by(values.word_among("final", "auc"), values.words("final", "auc"))] = key(
        "Whether verdicts are about the `final` score, which is the default, or the `auc` of the learning curve.",
        "final",
    )
    skip_unfit: values.Truth = key(
        "Whether to skip a task whose actions an algorithm cannot take, such as DQN on Pendulum. By default that is "
        "an error.",
        False,
    )
    report: Annotated[
        ReportSection | None, values.read_by(values.switch_or_section, values.WrittenTruth | ReportSection | None)
    ] = key("`false` for no report at the end, or a mapping that chooses what the report shows.", ReportSection())
    videos: values.Videos = key(
        "For how many seeds of each algorithm to make a video, or `true` for all. Default: none.", 0
    )
