"""The hash-chained record of who did what, and the history that its entries add up to."""

__all__ = ["chain", "history", "records"]
