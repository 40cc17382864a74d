"""Git and DVC: commits, versions of the data, and the cache of stages."""

__all__ = ["backend", "cache", "git", "protection", "repository"]
