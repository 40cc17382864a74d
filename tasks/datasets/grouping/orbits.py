"""Finds orbits in a flight's track: runs of camera positions that lie on one circle."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

EARTH_METRES = 6_371_000.0
RADIUS_METRES = (5.0, 70.0)
OFF_CIRCLE_METRES = 7.0
"""How far GPS noise and wind may put a photo from its circle."""
LEAST_BULGE_METRES = 2.7
"""An arc's standard deviation across its longest axis. Less is a straight line with noise."""
LEAST_SWEEP = np.radians(110)
LONGEST_STEP = np.radians(110)
STOP_METRES = 3.0
"""Photos in a row that lie this close count as one stop, so that hovering does not fill a window."""
WINDOWS = (64, 48, 36, 24, 18, 16, 12, 10, 8, 7, 6, 5)
WINDOWS_AT_ONCE = 4096


@dataclass(frozen=True)
class Orbit:
    photos: np.ndarray
    """Indices into the positions that it was found in."""
    centre: tuple[float, float]
    radius: float


@dataclass
class Arc:
    """The stops of a track from `start` up to `end`, and their circle."""

    start: int
    end: int
    centre: complex
    radius: float

    def distance(self, stops: np.ndarray) -> np.ndarray:
        """Returns how far each stop lies from the circle."""
        return np.abs(np.abs(stops - self.centre) - self.radius)


def _flatten(positions: np.ndarray) -> np.ndarray:
    """The track in metres, as east + north * 1j. Summing its steps keeps shapes true anywhere on the globe."""
    north, east = np.radians(positions).T
    eastward = (np.diff(east) + np.pi) % (2 * np.pi) - np.pi
    steps = eastward * np.cos(north[1:]) + 1j * np.diff(north)
    return EARTH_METRES * np.concatenate([[0], steps.cumsum()])


def _moved(position: np.ndarray, offset: complex) -> tuple[float, float]:
    north = position[0] + np.degrees(offset.imag / EARTH_METRES)
    east = position[1] + np.degrees(offset.real / EARTH_METRES) / np.cos(np.radians(position[0]))
    return north, east


def _stops(track: np.ndarray) -> np.ndarray:
    """The index of each stop's first photo."""
    points = track.tolist()
    firsts = [0]
    for index, point in enumerate(points):
        if abs(point - points[firsts[-1]]) > STOP_METRES:
            firsts.append(index)
    return np.array(firsts)


def _fit_circles(windows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The centre and radius of each row's least-squares circle, and a score that is 0 where the row is no arc.

    The score grows with the stops and their sweep, and falls as they lie off the circle or are unevenly spaced.
    """
    middle = windows.mean(1)
    points = windows - middle[:, None]
    squares = np.abs(points) ** 2
    spread = squares.mean(1)
    stretch = (points**2).mean(1)
    skew = (points * squares).mean(1)
    # Kåsa's fit, in complex numbers. The determinant is zero for a straight line.
    centre = (spread * skew - stretch * skew.conj()) / np.maximum(spread**2 - np.abs(stretch) ** 2, 1e-9)
    spokes = points - centre[:, None]
    radius = np.abs(spokes).mean(1)
    off = np.abs(np.abs(spokes) - radius[:, None])
    error = np.sqrt((off**2).mean(1))
    steps = np.angle(spokes[:, 1:] * spokes[:, :-1].conj())
    is_arc = (
        (radius >= RADIUS_METRES[0])
        & (radius <= RADIUS_METRES[1])
        & (off.max(1) <= OFF_CIRCLE_METRES)
        & (error <= OFF_CIRCLE_METRES / 2)
        & ((spread - np.abs(stretch)) / 2 >= LEAST_BULGE_METRES**2)
        & (np.abs(steps.sum(1)) >= LEAST_SWEEP)
        & (np.abs(steps).max(1) <= LONGEST_STEP)
    )
    misfit = 1 + error + radius * steps.std(1) / 2
    score = (windows.shape[1] - 3) ** 2 * np.minimum(np.abs(steps.sum(1)), 2 * np.pi) / misfit**2
    return middle + centre, radius, np.where(is_arc, score, 0)


def _candidates(stops: np.ndarray) -> Iterator[tuple[int, int, complex, float]]:
    """The start, end, centre and radius of each window of stops that is an arc, best first."""
    found = []
    for length in WINDOWS:
        starts = np.arange(len(stops) - length + 1)
        for ahead in (length // 2, length - 1):
            starts = starts[np.abs(stops[starts + ahead] - stops[starts]) <= 2 * RADIUS_METRES[1]]
        for first in range(0, len(starts), WINDOWS_AT_ONCE):
            part = starts[first : first + WINDOWS_AT_ONCE]
            centres, radii, scores = _fit_circles(stops[part[:, None] + np.arange(length)])
            found.append([column[scores > 0] for column in (scores, part, part + length, centres, radii)])
    if found:
        scores, *columns = map(np.concatenate, zip(*found, strict=True))
        order = np.argsort(-scores, kind="stable")
        yield from zip(*(column[order] for column in columns), strict=True)


def _arcs(stops: np.ndarray) -> Iterator[Arc]:
    """The best arcs that share no stop, each followed along its circle as far as the track keeps to it."""
    taken = bytearray(len(stops))
    for start, end, centre, radius in _candidates(stops):
        if any(taken[start:end]):
            continue
        longest_step = 1.5 * np.abs(np.diff(stops[start:end])).max()
        ends = []
        for last, direction in ((start, -1), (end - 1, 1)):
            for index in range(last + direction, len(stops) if direction > 0 else -1, direction):
                off_circle = abs(abs(stops[index] - centre) - radius) > OFF_CIRCLE_METRES
                if taken[index] or off_circle or abs(stops[index] - stops[last]) > longest_step:
                    break
                last = index
            ends.append(last)
        taken[ends[0] : ends[1] + 1] = b"\1" * (ends[1] + 1 - ends[0])
        yield Arc(ends[0], ends[1] + 1, centre, radius)


def _hand_over(stops: np.ndarray, arcs: Sequence[Arc]) -> None:
    """Where one arc ends as the next begins, the stops at the joint go to the circle that they lie nearer to."""
    for first, second in pairwise(sorted(arcs, key=lambda arc: arc.start)):
        if first.end == second.start:
            joint = stops[first.end - 2 : first.end + 2]
            lead = np.cumsum(first.distance(joint) ** 2 - second.distance(joint) ** 2)
            first.end = second.start = first.end - 2 + int(np.argmin([0, *lead]))


def find_orbits(positions: np.ndarray, order: np.ndarray) -> list[Orbit]:
    """Returns the orbits, whole or partial, on the track that visits `positions` (latitude, longitude) in `order`.

    The clearest comes first. An orbit needs five stops over about a third of a circle.
    One that was flown twice may be found twice.
    """
    track = _flatten(positions[order])
    firsts = _stops(track)
    stops = track[firsts]
    bounds = np.append(firsts, len(track))
    arcs = list(_arcs(stops))
    _hand_over(stops, arcs)
    orbits = []
    for arc in arcs:
        photos = order[bounds[arc.start] : bounds[arc.end]]
        orbits.append(Orbit(photos, _moved(positions[photos[0]], arc.centre - stops[arc.start]), arc.radius))
    return orbits
