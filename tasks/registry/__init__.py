"""MLflow: runs with their curves and plots, and a model registry that mirrors the ledger."""

__all__ = ["client", "copying", "live", "logged_models", "mirror", "pyfunc", "runs"]
