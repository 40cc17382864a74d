"""Checks that need no trust in whoever made a model. They report, and never mend."""

__all__ = ["bundles", "reproduce", "workspace"]
