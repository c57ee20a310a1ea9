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
    id: values.Text = key("Such as classic/CartPole, or a Gymnasium id. `rlathlon list tasks` names them.")
    label: values.Text | None = key("Its name in tables and MLflow.", None)
    options: values.Data = key("For training and evaluation alike. `rlathlon describe` names them.", {})
    steps: values.Count | None = key("Its budget, in place of the file's `steps`.", None)
    grid: values.OptionGrid = key("In place of `evaluation.grid`.", None)
    sweep: values.Sweep = key("Lists of values for its options. Every combination is a task.", {})


class AlgorithmEntry(Section):
    id: values.Text = key("Such as ppo, sb3:SAC or my_module:MyPPO. `rlathlon list algorithms` names them.")
    label: values.Text | None = key("Its name in tables and MLflow.", None)
    params: values.Data = key("Constructor arguments, and the runner's keys such as n_envs and normalize.", {})
    preset: values.Preset = key("false for none, laptop, or whose presets to borrow.", True)
    zoo: values.FilePath | None = key("One of RL Zoo's files, in place of the preset.", None)
    cores: values.Count = key("For each run. More than one helps only with pictures.", 1)
    sweep: values.Sweep = key("Lists of values, by dotted key of `params`. Every combination is run.", {})
    ablate: values.Changes = key("Other values, by dotted key of `params`. Each is run beside the whole.", {})
    task_params: Annotated[dict[str, values.Data], values.section_of(dict[str, Any])] = key(
        "By a task's label: params for that task alone.", {}
    )


class EvaluationSection(Section):
    every: values.Count | None = key("Steps between evaluations. Default: a tenth of the budget.", None)
    episodes: values.Count | None = key("Of each evaluation. Default: 5.", None)
    final_episodes: values.Count | None = key("Behind the final score. Default: `episodes` if given, else 20.", None)
    deterministic: values.Truth | None = key("Whether to take the likeliest action. Default: the task's rule.", None)
    grid: values.OptionGrid = key("Values of one or two options to score the final model at, like {g: [2, 10]}.", None)


class CheckpointSection(Section):
    every: values.Interval = key("Steps, or a time.", Checkpointing())
    keep: values.Truth | None = key("Whether a finished run keeps its checkpoints. Default: one, if it is small.", None)
    models_every: values.Count | None = key("Steps between models that are kept along the way. Default: none.", None)


class ReportSection(Section):
    tasks: values.Names = key("The labels to show, in order. {label: name} renames one. Default: all.", {})
    algorithms: values.Names = key("The same for the algorithms.", {})
    baseline: values.Text | None = key("The label of the algorithm that the others are set against.", None)
    metrics: values.Metrics = key("Logged metrics to draw beside the score, such as train/value_loss.", [])
    smooth: values.Count = key("The points in a moving average of the curves. Default: no smoothing.", 1)
    colours: values.Colours = key('By an algorithm\'s label, like {ppo: "#0072b2"}.', {})

    def presentation(self) -> Presentation:
        return Presentation(**self.model_dump())


class RunKeys(Section):
    """What suites and studies both say."""

    name: values.Text = key("Also the MLflow experiment. Default: the file's name.")
    description: values.FreeText = key("Free text.", "")
    folder: values.FilePath | None = key("Where modules and files are looked for. Default: the file's own.", None)
    tasks: Annotated[tuple[TaskEntry, ...], entries_of(TaskEntry)] = key("Each an id, or a mapping with one.")
    seeds: values.Seeds = key("A count, a list, or batches like {batch: 5, max: 30}.", values.SeedList([0]))
    steps: values.Count | None = key("The budget in environment steps, like 20000, 20k or 1.5M.", None)
    evaluation: Annotated[EvaluationSection, section_of(EvaluationSection)] = key(
        "How curves and final scores are made.", EvaluationSection()
    )
    checkpoint: Annotated[CheckpointSection, section_of(CheckpointSection)] = key(
        "When a run is saved. Default: every minute.", CheckpointSection()
    )
    timeout: values.Duration = key("How long a run may go without progress, like 30min. Default: 1h.", Patience.timeout)
    retries: values.Retries = key("For a run that crashes or hangs.", Patience.retries)


class SuiteFile(RunKeys):
    algorithms: Annotated[tuple[AlgorithmEntry, ...], entries_of(AlgorithmEntry)] = key(
        "Each an id, or a mapping with one."
    )
    skip_unfit: values.Truth = key("Whether to pass over a task whose actions an algorithm cannot take.", False)
    report: Annotated[
        ReportSection | None, values.read_by(values.switch_or_section, values.WrittenTruth | ReportSection | None)
    ] = key("Whether it ends with a report, or what that report shows.", ReportSection())
    videos: values.Videos = key("For how many seeds to make one.", 0)
