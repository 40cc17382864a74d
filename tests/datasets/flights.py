"""Samples with the positions and times of synthetic flights. The slice `tower` says what each truly shows."""

import numpy as np

from tasks.core.store import digest
from tasks.domain.samples import Sample

METRE = 1 / 111_195


def flown(stops, *, noise=0.0, order="time", batch="a", seed=0):
    """`stops` are towers' names with places, as east + north * 1j in metres. `order` is time, name or none."""
    random = np.random.default_rng(seed)
    numbers = random.permutation(len(stops)) if order == "none" else range(len(stops))
    samples = []
    for number, (tower, exact) in zip(numbers, stops, strict=True):
        place = exact * np.exp(0.6j) + complex(*random.normal(0, noise, 2))
        content = digest(f"{batch} {seed} {number}".encode())
        samples.append(
            Sample(
                source=f"DJI_{number}.jpg",
                sha256=content,
                batch=batch,
                fingerprint=bytes.fromhex(content)[:16],
                slices=(("tower", tower),),
                taken=4.0 * number + 86_400 * seed if order == "time" else None,
                position=(40 + place.imag * METRE, 116 + place.real * METRE / np.cos(np.radians(40))),
            )
        )
    return samples


def orbits(towers=40, radius=25, photos=12, span=300, degrees=360, transit=0):
    """`transit` is the distance between photos on the way to the next orbit, which belong to no tower."""
    stops = []
    for tower in range(towers):
        angles = np.radians(180 - np.linspace(0, degrees, photos, endpoint=degrees < 360))
        ring = tower * span + radius * np.exp(1j * angles)
        if transit and stops:
            way = np.linspace(stops[-1][1], ring[0], round(abs(ring[0] - stops[-1][1]) / transit) + 1)
            stops += [("", place) for place in way[1:-1]]
        stops += [(f"t{tower}", place) for place in ring]
    return stops


def corridor(photos=200, step=8, side=0):
    return [("", step * number + side * 1j) for number in range(photos)]
