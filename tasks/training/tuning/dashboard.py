"""Serves Optuna's dashboard: `python -m tasks.training.tuning.dashboard DATABASE PORT`."""

import sys

import optuna
import optuna_dashboard
import sqlalchemy as sa

from tasks.core.database import engine_options

if __name__ == "__main__":
    database, port = sys.argv[1:]
    storage = optuna.storages.RDBStorage(database, engine_options(sa.make_url(database)))
    optuna_dashboard.run_server(storage, "127.0.0.1", int(port))
