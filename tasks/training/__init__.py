"""Running the stages, tuning their hyperparameters, and registering the best recipe as a version."""

__all__ = ["preparation", "recipe_runs", "registration", "scores", "stages", "tuning", "unchanged"]
