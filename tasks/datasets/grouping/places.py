"""Groups photos by GPS position: orbits, clusters that stand apart, and stretches of a line."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree
from scipy.spatial import KDTree

from tasks.datasets.grouping.evidence import Evidence
from tasks.datasets.grouping.orbits import EARTH_METRES, RADIUS_METRES, Orbit, find_orbits
from tasks.domain.samples import Sample

Edge = tuple[float, int, int]
"""A length in metres, and two photos."""
CELL_METRES = 4.0
NEAREST = 32
SAME_CENTRE_METRES = 20.0
INSIDE_METRES = 12.0
"""How far outside its circle a photo still belongs to an orbit."""
CLUSTER_STEP_METRES = 90.0
"""The longest step within a cluster: a quarter of the widest orbit."""
CLUSTER_GAP = 1.5
"""How many times its own longest step a cluster stands from all other photos."""
LEAST_GAP_METRES = 15.0
NEIGHBOUR_METRES = 30.0
STRETCH_METRES = 100.0


def earth_points(positions: Sequence[tuple[float, float]] | np.ndarray) -> np.ndarray:
    """Turns latitudes and longitudes into rows of x, y and z, in metres from the earth's centre."""
    north, east = np.radians(np.reshape(positions, (-1, 2))).T
    return EARTH_METRES * np.stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)], 1)


def _spanning_edges(points: np.ndarray) -> list[Edge]:
    """A minimum spanning forest, shortest edge first. One photo stands for its cell, which bounds the work."""
    _, firsts, cells = np.unique(points // CELL_METRES, axis=0, return_index=True, return_inverse=True)
    reach = CLUSTER_GAP * CLUSTER_STEP_METRES
    lengths, others = KDTree(points[firsts]).query(points[firsts], range(2, NEAREST + 2), distance_upper_bound=reach)
    found = np.isfinite(lengths)
    graph = coo_array((lengths[found], (found.nonzero()[0], others[found])), shape=(len(firsts), len(firsts)))
    tree = minimum_spanning_tree(graph).tocoo()
    edges = [(0.0, first, photo) for photo, first in enumerate(firsts[cells].tolist()) if first != photo]
    return edges + sorted(zip(tree.data.tolist(), firsts[tree.row].tolist(), firsts[tree.col].tolist(), strict=True))


def _walk(points: np.ndarray) -> np.ndarray:
    """A likely order of flight, from the positions alone: depth first along the spanning forest."""
    adjacent = defaultdict(list)
    for _, a, b in reversed(_spanning_edges(points)):
        adjacent[a].append(b)
        adjacent[b].append(a)
    waiting = sorted(range(len(points)), key=lambda photo: -len(adjacent[photo]))
    visited: dict[int, None] = {}
    while waiting:
        photo = waiting.pop()
        if photo not in visited:
            visited[photo] = None
            waiting += adjacent[photo]
    return np.array(list(visited))


def _shooting_order(sample: Sample) -> tuple[float, str]:
    return sample.taken or 0.0, re.sub(r"\d+", lambda digits: digits[0].zfill(12), sample.source)


def _track_orbits(samples: Sequence[Sample], positions: np.ndarray, points: np.ndarray) -> Iterator[Orbit]:
    """Each camera of each batch flew one track. Without times, names or positions give its order."""
    tracks = defaultdict(list)
    for index, sample in enumerate(samples):
        tracks[sample.batch, sample.camera, sample.taken is not None].append(index)
    for (_, _, timed), track in tracks.items():
        orders = [np.array(sorted(track, key=lambda index: _shooting_order(samples[index])))]
        if not timed:
            orders.append(np.array(track)[_walk(points[track])])
        named, *walked = (find_orbits(positions, order) for order in orders)
        orbits = walked[0] if walked and _count(walked[0]) > 2 * _count(named) else named
        yield from _without_wobbles(orbits, points)


def _without_wobbles(orbits: Sequence[Orbit], points: np.ndarray) -> Iterator[Orbit]:
    """Noise can bend part of an orbit into an arc of its own, which then lies wholly inside the clearer one."""
    centres = KDTree(earth_points([orbit.centre for orbit in orbits]))
    for rank, orbit in enumerate(orbits):
        _, near = centres.query(centres.data[rank], 4, distance_upper_bound=RADIUS_METRES[1])
        clearer = (other for other in near if other < rank)
        reaches = ((np.linalg.norm(points[orbit.photos] - centres.data[o], axis=1).max(), o) for o in clearer)
        if not any(reach <= orbits[other].radius + INSIDE_METRES for reach, other in reaches):
            yield orbit


def _count(orbits: Sequence[Orbit]) -> int:
    return sum(len(orbit.photos) for orbit in orbits)


def _orbited_assets(samples: Sequence[Sample], positions: np.ndarray, points: np.ndarray) -> np.ndarray:
    """For each photo, a number for the asset that it was taken on an orbit of, or -1."""
    assets = np.full(len(samples), -1)
    orbits = list(_track_orbits(samples, positions, points))
    if not orbits:
        return assets
    centres = KDTree(earth_points([orbit.centre for orbit in orbits]))
    distances, others = centres.query(centres.data, NEAREST, distance_upper_bound=SAME_CENTRE_METRES)
    found = np.isfinite(distances)
    graph = coo_array((found[found], (found.nonzero()[0], others[found])), shape=(len(orbits), len(orbits)))
    _, numbers = connected_components(graph, directed=False)
    for orbit, number in zip(orbits, numbers, strict=True):
        assets[orbit.photos] = number
    # What the same flight took inside a circle, such as a view from above, shows the same asset.
    rest = np.flatnonzero(assets < 0)
    distances, nearest = centres.query(points[rest], 4, distance_upper_bound=RADIUS_METRES[1] + INSIDE_METRES)
    outside = distances - np.array([*(orbit.radius for orbit in orbits), 0])[nearest]
    for row in np.flatnonzero(outside.min(1) <= INSIDE_METRES).tolist():
        for rank in np.argsort(outside[row])[: (outside[row] <= INSIDE_METRES).sum()]:
            if samples[int(rest[row])].batch == samples[orbits[nearest[row, rank]].photos[0]].batch:
                assets[rest[row]] = numbers[nearest[row, rank]]
                break
    return assets


def _clusters(
    samples: Sequence[Sample], points: np.ndarray, edges: Sequence[Edge], assets: np.ndarray
) -> Iterator[list[int]]:
    """The clusters of single linkage that are no wider than an orbit, stand apart, and hold at most one orbit."""
    sets = DisjointSet(range(len(points)))
    longest: dict[int, float] = {}

    def stands_apart(root: int, gap: float) -> bool:
        step = longest.get(root, math.inf)
        if step > CLUSTER_STEP_METRES or gap < max(CLUSTER_GAP * step, step + LEAST_GAP_METRES):
            return False
        photos = list(sets.subset(root))
        # Sparse photos of two flights along one line fall into pairs by chance.
        if step > NEIGHBOUR_METRES and len({samples[photo].batch for photo in photos}) > 1:
            return False
        radius = np.linalg.norm(points[photos] - points[photos].mean(0), axis=1).max()
        return radius <= RADIUS_METRES[1] + INSIDE_METRES and len(set(assets[photos].tolist()) - {-1}) <= 1

    for length, a, b in edges:
        yield from (sorted(sets.subset(root)) for root in (sets[a], sets[b]) if stands_apart(root, length))
        sets.merge(a, b)
        longest[sets[a]] = length
    roots = (root for root in longest if sets[root] == root)
    yield from (sorted(sets.subset(root)) for root in roots if stands_apart(root, math.inf))


def _stretches(points: np.ndarray, edges: Sequence[Edge], scenes: Sequence[list[int]]) -> Iterator[tuple[int, int]]:
    """Joins neighbours, closest first, into stretches that stay short and never hold two scenes that are wide."""
    sets = DisjointSet(range(len(points)))
    low = points.tolist()
    high = points.tolist()
    wide: set[int] = set()

    def join(a: int, b: int, limit: float) -> bool:
        roots = sets[a], sets[b]
        if roots[0] == roots[1]:
            return True
        lowest = list(map(min, low[roots[0]], low[roots[1]], strict=True))
        highest = list(map(max, high[roots[0]], high[roots[1]], strict=True))
        if limit < math.inf and wide.issuperset(roots):
            return False
        widest = max(math.dist(low[root], high[root]) for root in roots)
        if math.dist(lowest, highest) > max(limit, widest):
            return False
        sets.merge(a, b)
        low[sets[a]] = lowest
        high[sets[a]] = highest
        if not wide.isdisjoint(roots):
            wide.add(sets[a])
        return True

    for first, *others in scenes:
        for other in others:
            join(first, other, math.inf)
        if math.dist(low[sets[first]], high[sets[first]]) >= 2 * RADIUS_METRES[0]:
            wide.add(sets[first])
    yield from ((a, b) for length, a, b in edges if length <= NEIGHBOUR_METRES and join(a, b, STRETCH_METRES))


def by_place(samples: Sequence[Sample], *, neighbours: bool) -> Evidence:
    """Finds the orbits and clusters among samples that all have a position, and if asked, their neighbours."""
    if not samples:
        return Evidence()
    positions = np.array([sample.position for sample in samples], float)
    points = earth_points(positions)
    edges = _spanning_edges(points)
    assets = _orbited_assets(samples, positions, points)
    orbits = defaultdict(list)
    for index, asset in enumerate(assets.tolist()):
        if asset >= 0:
            orbits[asset].append(index)
    scenes = [*orbits.values(), *_clusters(samples, points, edges, assets)]
    return Evidence(scenes, list(_stretches(points, edges, scenes)) if neighbours else [])
