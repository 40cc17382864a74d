"""What every step needs: errors, files, the store, databases, progress, jobs, and the workspace's paths and locks."""

__all__ = [
    "addresses",
    "children",
    "database",
    "documents",
    "errors",
    "jobs",
    "names",
    "progress",
    "store",
    "workspace",
]
