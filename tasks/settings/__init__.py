"""The known models, `params.yaml`, `gates.yaml`, `team.yaml`, and the generated plan of stages.

A key or value that is not understood is an error, and is never ignored.
"""

__all__ = ["authors", "checking", "code", "graph", "models", "params", "plan", "policy", "suites", "team"]
