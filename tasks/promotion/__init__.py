"""From a registered version to the champion: gates, and the reviewers' decisions."""

__all__ = ["candidates", "decisions", "isolated_run", "reviewers", "signatures"]
