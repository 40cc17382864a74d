"""Optuna: short trials of a recipe's hyperparameters on validation data, in a study that survives a restart."""

import optuna

optuna.logging.set_verbosity(optuna.logging.ERROR)
