"""Where errands run: on Ray if `RAY_ADDRESS` names a cluster, else in this process."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from tasks.errands import HERE, Runner
from tasks.errors import NEEDS_EXTRA, UsageError


def ray_address() -> str:
    if (address := os.environ.get("RAY_ADDRESS", "")) and not find_spec("prefect_ray"):
        raise UsageError(NEEDS_EXTRA.format("The cluster that RAY_ADDRESS names", "ray"))
    return address


@contextmanager
def errand_runner() -> Iterator[Runner]:
    if not (address := ray_address()):
        yield HERE
        return
    from flows.cluster import Cluster

    with Cluster(address) as cluster:
        yield cluster
