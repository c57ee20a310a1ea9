"""Saved views, with which MLflow opens on the chart that answers a question, and descriptions that link to them.

A view is a tag of the experiment, in the form that MLflow's own pages write. `tox -e browser` checks that form.
"""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from rlathlon.common.inputs.fingerprints import digest_of_data
from rlathlon.tracking.mlflow import tags
from rlathlon.tracking.mlflow.experiment import Experiment, Texts

TASK_TAG = f"{tags.OWN}task"  # a digest of the label, for one that no filter can spell
WORKFLOW = "workflowType=machine_learning"  # without it, MLflow opens its GenAI pages, which show no runs
_NOTE, _NOTE_DIGEST, _VIEW = "mlflow.note.content", f"{tags.OWN}note", "mlflow.sharedViewState."
_LONGEST_NOTE = 4900  # MLflow takes 5,000 letters in an experiment's tag


class View(NamedTuple):
    title: str
    conditions: Sequence[str]
    order: str  # the metric by which the best come first
    charts: Sequence[Mapping[str, Any]]
    more: Mapping[str, Any] = {}


def task_key(task: str) -> str:
    return digest_of_data(task, 8)


def _of_task(task: str) -> str:
    is_plain = not re.search(r"""['"\\`]""", task)
    return f"tags.task = '{task}'" if is_plain else f"tags.`{TASK_TAG}` = '{task_key(task)}'"


def _chart(kind: str, metric: str, title: str) -> dict[str, Any]:
    return {"type": kind, "metricKey": metric, "selectedMetricKeys": [metric], "displayName": title}


def summary_view(task: str) -> View:
    charts = _chart("LINE", "mean/score", "Mean evaluation score"), _chart("BAR", "mean/final", "Mean final score")
    return View(task, ["tags.level = 'summary'", _of_task(task)], "mean/final", charts)


def seeds_view(task: str) -> View:
    """For a suite that has no summaries yet. MLflow averages its seeds."""
    charts = _chart("LINE", "eval/score", "Evaluation score"), _chart("BAR", "final/score", "Final score")
    keys = [{"mode": "tag", "groupByData": tag} for tag in ("algorithm", "budget")]
    grouped = {"groupBy": {"aggregateFunction": "average", "groupByKeys": keys}}
    return View(task, [_of_task(task), f"tags.{tags.SUPERSEDED} = 'false'"], "final/score", charts, grouped)


def trials_view(settings: Iterable[str]) -> View:
    together = {
        "type": "PARALLEL",
        "selectedParams": list(settings)[:8],
        "selectedMetrics": ["objective"],
        "showAllRuns": True,
    }
    charts = _chart("BAR", "objective", "Tuning score of the 20 best"), together
    return View("trials", ["tags.level = 'trial'"], "objective", charts, {"runsHiddenMode": "FIRST_20_RUNS"})


def save_views(experiment: Experiment, store_id: str, views: Sequence[View], owner_tag: str | None) -> dict[str, str]:
    """Returns the link to each, from a server's address on. With `owner_tag`, other stores' runs are left out."""
    start, wanted, links = f"{_VIEW}rlathlon-{store_id[:8]}-", {"mlflow.experimentKind": "custom_model_development"}, {}
    for view in views:
        key = start + task_key(view.title)
        own = [f"tags.`{owner_tag}` = '{store_id}'"] if owner_tag else []
        wanted[key] = json.dumps({"name": view.title, "createdAt": 0, "state": json.dumps(_state(view, own))})
        query = f"viewStateShareKey={key.removeprefix(_VIEW)}&compareRunsMode=CHART&{WORKFLOW}"
        links[view.title] = f"#/experiments/{experiment.id}/runs?{query}"
    present = experiment.own_tags()
    wanted |= {key: "" for key in present.keys() - wanted.keys() if key.startswith(start)}  # MLflow then lists none
    experiment.set_own_tags({key: value for key, value in wanted.items() if present.get(key) != value})
    return links


def _state(view: View, conditions: Sequence[str]) -> dict[str, Any]:
    section = {
        "uuid": "answer",
        "name": view.title,
        "display": True,
        "isReordered": True,
        "columns": 2,
        "cardHeight": 460,
    }
    usual = {"metricSectionId": "answer", "deleted": False, "isGenerated": False, "runsCountToCompare": 1000}
    usual |= {"xAxisKey": "step", "scaleType": "linear", "xAxisScaleType": "linear", "lineSmoothness": 0}
    return {
        "searchFilter": " and ".join([*view.conditions, *conditions]),
        "orderByKey": f"metrics.`{view.order}`",
        "orderByAsc": False,
        "selectedColumns": [f"metrics.`{view.order}`", "tags.`algorithm`"],
        "runsHiddenMode": "SHOW_ALL",
        "compareRunSections": [section],
        "compareRunCharts": [{**usual, **chart, "uuid": f"answer-{index}"} for index, chart in enumerate(view.charts)],
        "isAccordionReordered": True,
        **view.more,
    }


def description(sentences: Sequence[str], links: Mapping[str, str]) -> str:
    """In Markdown, in which a user's label stays text."""
    parts = [*map(_plain, sentences), *(f"- [{_plain(title)}]({link})" for title, link in links.items())]
    while len(text := "\n\n".join(parts)) > _LONGEST_NOTE:
        parts.pop()
    return text


def _plain(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>&~|#!:]", lambda found: f"&#{ord(found[0])};", text)


def describing(present: Texts, text: str) -> dict[str, str]:
    """The tags to set. A description that a user has written or edited stays."""
    note = present.get(_NOTE, "")
    is_ours = not note or present.get(_NOTE_DIGEST) == digest_of_data(note)
    return {_NOTE: text, _NOTE_DIGEST: digest_of_data(text)} if is_ours and note != text else {}
