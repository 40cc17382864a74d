"""Serves MLflow's pages: `python -m tasks.registry.server PORT`, on the database in `MLFLOW_BACKEND_STORE_URI`.

It is `mlflow server` with one change. A browser that has not chosen yet starts on the pages for model training, and
not on those for traces of language models. MLflow keeps that choice in the browser alone.
"""

import os
import sys
import uuid
from pathlib import Path

from mlflow.server import constants

FIRST_VISIT = """<head><script>
localStorage["mlflow.workflowType_v1"] ??= '"machine_learning"';
localStorage["mlflow.assistant.fab.autoOpenedOnFirstLoad_v1"] ??= "true";
</script>"""


def serve(database: str, port: int) -> None:
    os.environ[constants.BACKEND_STORE_URI_ENV_VAR] = os.environ[constants.REGISTRY_STORE_URI_ENV_VAR] = database
    os.environ[constants.ARTIFACT_ROOT_ENV_VAR] = str(Path("artifacts").resolve())
    os.environ["_MLFLOW_SERVER_BOOT_ID"] = uuid.uuid4().hex
    import uvicorn
    from mlflow.server import app as pages
    from mlflow.server.fastapi_app import app

    index = Path(str(pages.static_folder), "index.html").read_text(encoding="utf-8")
    pages.view_functions["serve"] = lambda: index.replace("<head>", FIRST_VISIT, 1)
    uvicorn.run(app, host="127.0.0.1", port=port, log_level="warning")


if __name__ == "__main__":
    serve(os.environ["MLFLOW_BACKEND_STORE_URI"], int(sys.argv[1]))
