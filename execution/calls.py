"""All that the coordinator may ask of a worker, apart from advancing a run. Only workers import this file."""

from collections.abc import Callable
from typing import TypeVar

from rlathlon.training import devices
from rlathlon.training.params import inheritance, reading
from rlathlon.training.preflight import guidance_checks as checks
from rlathlon.training.preflight import inspection, workload
from rlathlon.training.scoring import random_play, rescoring, video

Result = TypeVar("Result")


def _call(function: Callable[[], Result]) -> Result:
    """For one that can be pickled, and that would import torch."""
    return function()


class WorkerCalls:
    """`Executor.in_worker()` gives one whose calls happen in a worker. Any failure there is an InputError."""

    # For a plan.
    import_task = staticmethod(inspection.import_task)
    inspect_task = staticmethod(inspection.inspect_task)
    is_made_by_a_library = staticmethod(inspection.is_made_by_a_library)
    inspect_grid = staticmethod(inspection.inspect_grid)
    can_act = staticmethod(inspection.can_act)
    inheritance_of = staticmethod(inheritance.inheritance_of)
    inspect_params = staticmethod(inspection.inspect_params)
    inspect_setup = staticmethod(inspection.inspect_setup)
    finish_inspecting = staticmethod(inspection.finish_inspecting)
    compatibility_of_run = staticmethod(checks.compatibility_of_run)
    compatibility_of_dataset = staticmethod(checks.compatibility_of_dataset)
    released_score_holds = staticmethod(rescoring.released_score_holds)
    # For a study.
    describe_algorithm = staticmethod(reading.describe_algorithm)
    random_returns = staticmethod(random_play.random_returns)
    call = staticmethod(_call)
    # About the machine.
    device_problem = staticmethod(devices.device_problem)
    gpu_count = staticmethod(devices.gpu_count)
    seconds_per_step = staticmethod(workload.seconds_per_step)
    operations_per_second = staticmethod(workload.operations_per_second)
    # After a suite's runs.
    film_run = staticmethod(video.film_run)
