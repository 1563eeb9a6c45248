"""A wake behind a cylinder on an unstructured mesh, with the mirror y → -y.

The amplitude A of the shedding follows the Stuart-Landau equation, and the flow is a base flow
plus a mode for each of Re A, Im A, |A|², Re A² and Im A². The mirror changes the sign of A.
"""

import numpy as np
from scipy.spatial import Delaunay

MIRROR = {"reflect": ["y"], "sign": [1, -1, 1]}
DT = 0.25


def channel(count, symmetric=False, seed=0):
    """Points in [-3, 12] × [-3, 3], denser near a hole of radius 0.5; and their triangles."""
    rng, side = np.random.default_rng(seed), int(count**0.5)
    x, y = rng.uniform((-3, -3), (12, 3), (4 * count, 2)).T
    radius = np.hypot(x, y)
    margin = np.minimum.reduce([radius - 0.5, x + 3, 12 - x, 3 - abs(y)]) > 2 / side
    chosen = margin & (rng.random(len(x)) < 0.3 + 0.7 * np.exp(-((radius / 2) ** 2)))
    angles, along, across = (np.linspace(0, 1, n) for n in (side // 2 * 2 + 1, side, side // 4 * 2))
    rims = [0.5 * np.c_[np.cos(2 * np.pi * angles), np.sin(2 * np.pi * angles)][:-1].round(12)]
    rims += [np.c_[15 * along - 3, 0 * along + end] for end in (-3, 3)]
    rims += [np.c_[0 * across + end, 6 * across - 3][1:-1] for end in (-3, 12)]
    inner = np.c_[x, y][chosen][: count - sum(map(len, rims))]
    if symmetric:
        inner = np.concatenate([half := inner[: len(inner) // 2], half * [1, -1]])
    points = np.concatenate([*rims, inner])
    triangles = Delaunay(points).simplices
    return points, triangles[np.linalg.norm(points[triangles].mean(1), axis=1) > 0.5]


def wake(points, time, start=0.3):
    """(u, v, p) at the points, at one time after the amplitude was `start`."""
    x, y = points.T
    size = abs(start) / np.sqrt(abs(start) ** 2 + (1 - abs(start) ** 2) * np.exp(-0.1 * time))
    amplitude = size * np.exp(1j * (time + np.angle(start)))
    shelter = 1 - np.exp(0.25 - x**2 - y**2)
    behind = shelter * np.exp(-(y**2) / 1.5) * (1 + np.tanh(x - 1)) / 2
    first, second = (wave := amplitude * np.exp(-1.3j * x)), wave**2
    u = shelter - behind * (0.6 - 0.2 * size**2 - 0.5 * y * first.real - 0.1 * second.real)
    v = behind * (0.5 * first.imag + 0.1 * y * second.imag)
    return np.stack([u, v, behind * (0.3 * y * first.imag - 0.1 * size**2)])


def write_wake(folder, points, triangles, count):
    """One VTU file for each snapshot, as meshio writes them."""
    import meshio

    flat = np.c_[points, np.zeros(len(points))]
    for step in range(count):
        u, v, p = wake(points, DT * step).astype(np.float32)
        values = {"velocity": np.c_[u, v, 0 * u], "pressure": p}
        mesh = meshio.Mesh(flat, [("triangle", triangles)], values)
        mesh.write(folder / f"wake_{step}.vtu", compression=None)
