"""Score rows on labelled samples, with their metrics, slices, uncertainty and leakage."""

__all__ = ["bootstrap", "deliveries", "figures", "leakage", "scoring", "slices"]
