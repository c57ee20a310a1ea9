"""MLflow's own server, as `rlathlon ui` starts it. It is found by the entry point `mlflow.app`.

MLflow's pages begin in their GenAI mode, and fall back to it whenever a run is opened, until the browser has stored
another choice. This first page stores it.
"""

from pathlib import Path

import mlflow.server
from mlflow.server.fastapi_app import app
from starlette.requests import Request
from starlette.responses import HTMLResponse
from starlette.routing import Route

__all__ = ["app"]

_KEY = "mlflow.workflowType_v1"
_CHOOSING = (
    f"""<script>localStorage.getItem("{_KEY}") ?? localStorage.setItem("{_KEY}", '"machine_learning"')</script>"""
)


async def _first_page(request: Request) -> HTMLResponse:
    page = Path(str(mlflow.server.app.static_folder), "index.html").read_text("utf-8")
    return HTMLResponse(page.replace("<head>", f"<head>{_CHOOSING}", 1))


app.router.routes.insert(0, Route("/", _first_page))
