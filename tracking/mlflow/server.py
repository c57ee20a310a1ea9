"""MLflow's own server, as `rlathlon ui` starts it. It is found by the entry point `mlflow.app`.

MLflow's pages begin in their GenAI mode, and fall back to it whenever a run is opened, until the browser has stored
another choice. This first page stores it.
"""

import json
from pathlib import Path

import mlflow.server
from mlflow.server.fastapi_app import app
from starlette.requests import Request
from starlette.responses import HTMLResponse
from starlette.routing import Route

__all__ = ["app"]

_FIRST_CHOICES = {
    "mlflow.workflowType_v1": '"machine_learning"',
    "mlflow.assistant.fab.autoOpenedOnFirstLoad_v1": "true",  # else a chat panel takes a third of the charts' room
}
_CHOOSING = (
    f"<script>for (const [key, value] of Object.entries({json.dumps(_FIRST_CHOICES)}))"
    " localStorage.getItem(key) ?? localStorage.setItem(key, value)</script>"
)


async def _first_page(request: Request) -> HTMLResponse:
    page = Path(str(mlflow.server.app.static_folder), "index.html").read_text("utf-8")
    return HTMLResponse(page.replace("<head>", f"<head>{_CHOOSING}", 1))


app.router.routes.insert(0, Route("/", _first_page))
