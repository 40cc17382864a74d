"""All champions together over a flight, and the findings that they write."""

__all__ = ["flight"]
