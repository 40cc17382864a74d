"""MLflow: runs with their curves and plots, and a registry that mirrors the ledger."""
