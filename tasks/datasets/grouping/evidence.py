"""What place, time or frame numbers say about which photos belong together."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Evidence:
    """Its numbers are indices into one list of samples."""

    scenes: list[list[int]] = field(default_factory=list)
    """Sets of photos that stand out as one asset or one visit. To find one in two splits is a leak."""
    neighbours: list[tuple[int, int]] = field(default_factory=list)
    """Pairs that had better stay together, closest first. They join a long line or series into short stretches.

    Where a stretch ends is arbitrary, so to find such a pair in two splits is no leak.
    """
