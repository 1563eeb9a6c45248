"""Finite differences in time."""

DIFFERENCES = {
    1: [-1 / 2, 0, 1 / 2],
    2: [1 / 12, -2 / 3, 0, 2 / 3, -1 / 12],
    3: [-1 / 60, 3 / 20, -3 / 4, 0, 3 / 4, -3 / 20, 1 / 60],
}
"""The central stencils of the first derivative, by how many snapshots they reach to each side.
The error of the one that reaches n snapshots falls as dt²ⁿ."""
BOOLE = (7 / 90, 32 / 90, 12 / 90, 32 / 90, 7 / 90)
"""The mean of a smooth function from five even samples, to sixth order in their spacing."""
