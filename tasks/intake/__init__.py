"""A delivery as a family reads it: its files, each photo's measures, and the labels matched to their photos."""

__all__ = ["delivery", "labels", "measures"]
