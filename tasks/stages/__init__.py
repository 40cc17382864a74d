"""The stages of `dvc.yaml`: their order, their settings, and running them."""
