import os

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["SDL_VIDEODRIVER"] = "dummy"
os.environ["SDL_AUDIODRIVER"] = "dummy"
os.environ.pop("RLATHLON_STORE", None)
os.environ.pop("MLFLOW_TRACKING_URI", None)
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[variable] = "1"

import pytest  # noqa: E402
from hypothesis import HealthCheck, Phase, settings  # noqa: E402

# No shrinking: an example trains two models, and a failure would take minutes to report.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=25,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def store(tmp_path):
    from rlathlon.tracking.store import Store

    return Store(tmp_path / "store")


@pytest.fixture(autouse=True)
def _away_from_the_checkout(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SB3_LOGDIR", str(tmp_path_factory.getbasetemp()))  # else each model leaves a temporary folder
