"""A registered model at work on a folder of photos."""
