"""The steps of Linewarden, as plain typed functions.

Its folders are layers, which `pyproject.toml` lists. Each names in `__all__` the modules that others may import.
"""

import os

# The libraries read these as they are imported. The location of a grid's towers is sensitive, so none may report.
os.environ.update(
    DO_NOT_TRACK="1",
    DVC_NO_ANALYTICS="1",
    GX_ANALYTICS_ENABLED="false",
    HF_HUB_DISABLE_TELEMETRY="1",
    MLFLOW_DISABLE_TELEMETRY="true",
    MLFLOW_MODEL_CATALOG_URI="",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
)
# By default torch's idle threads spin so long that a second busy process on the host slows both tenfold.
os.environ.setdefault("GOMP_SPINCOUNT", "10000")
os.environ.setdefault("HF_HUB_VERBOSITY", "error")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
