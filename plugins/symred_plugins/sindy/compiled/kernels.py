"""The inner loops. A table has one row for each operation, and one lane for each state."""

import numpy as np

from symred.numerics.compiled import Array, kernel

NUMBER, ADD, MULTIPLY, RECIPROCAL, POWER = range(5)
FUNCTIONS = ("sin", "cos", "tan", "exp", "log", "abs", "tanh", "sinh", "cosh", "atan", "sign")
"""These are the operations from POWER + 1 on, under their names in formulas."""
LANES = 128
"""So many states are worked on together, which keeps the table in a core's first cache."""


@kernel
def _function(index: int, x: float) -> float:
    if index < 3:
        return float(np.sin(x) if index == 0 else np.cos(x) if index == 1 else np.tan(x))
    if index < 6:
        return float(np.exp(x) if index == 3 else np.log(x) if index == 4 else abs(x))
    if index < 9:
        return float(np.tanh(x) if index == 6 else np.sinh(x) if index == 7 else np.cosh(x))
    return float(np.arctan(x) if index == 9 else np.sign(x))


@kernel
def _fill(operations: Array, table: Array, first: int, lanes: int) -> None:
    """Work out the rows from `first` on. Those of numbers are filled already."""
    for row in range(first, len(operations)):
        code, a, b = operations[row, 0], operations[row, 1], operations[row, 2]
        if code == MULTIPLY:
            for lane in range(lanes):
                table[row, lane] = table[a, lane] * table[b, lane]
        elif code == ADD:
            for lane in range(lanes):
                table[row, lane] = table[a, lane] + table[b, lane]
        elif code == RECIPROCAL:
            for lane in range(lanes):
                table[row, lane] = 1 / table[a, lane]
        elif code == POWER:
            for lane in range(lanes):
                table[row, lane] = table[a, lane] ** table[b, lane]
        elif code != NUMBER:
            for lane in range(lanes):
                table[row, lane] = _function(code - POWER - 1, table[a, lane])


@kernel
def _table(numbers: Array, lanes: int) -> Array:
    table = np.empty((len(numbers), lanes))
    for row in range(len(numbers)):
        for lane in range(lanes):
            table[row, lane] = numbers[row]
    return table


@kernel
def evaluate(operations: Array, numbers: Array, rows: Array, states: Array) -> Array:
    """The table's `rows` at the states (variable, state). Outside its domain a term is zero."""
    size, count = states.shape
    table, values = _table(numbers, min(LANES, count)), np.empty((len(rows), count))
    for first in range(0, count, LANES):
        lanes = min(LANES, count - first)
        for i in range(size):
            for lane in range(lanes):
                table[i, lane] = states[i, first + lane]
        _fill(operations, table, size, lanes)
        for j in range(len(rows)):
            for lane in range(lanes):
                value = table[rows[j], lane]
                values[j, first + lane] = value if abs(value) < 1e150 else 0.0
    return values


@kernel
def march(
    operations: Array,
    numbers: Array,
    rows: Array,
    equations: Array,
    coefficients: Array,
    starts: Array,
    steps: Array,
    drive: Array,
    box: Array,
    discrete: bool,
) -> Array:
    """Paths (variable, path, step + 1) by the classical Runge-Kutta rule, or by iterating a map.

    Entry e adds coefficients[e] times row rows[e] to the equation equations[e]. `starts` has the
    shape (variable, path) and `steps` (path, step). A path that runs away stops at the `box`.
    `drive` (control, path, step, 3) holds any controls at each step's start, middle and end.
    """
    size, (count, length) = len(starts), steps.shape
    width = min(LANES, count)
    table, paths = _table(numbers, width), np.empty((size, count, length + 1))
    now, total, rate = np.empty((size, width)), np.empty((size, width)), np.empty((size, width))
    h = np.empty(width)
    for first in range(0, count, LANES):
        lanes = min(LANES, count - first)
        for i in range(size):
            for lane in range(lanes):
                now[i, lane] = paths[i, first + lane, 0] = starts[i, first + lane]
        for step in range(length):
            for lane in range(lanes):
                h[lane] = steps[first + lane, step]
            for i in range(size):
                for lane in range(lanes):
                    table[i, lane] = total[i, lane] = now[i, lane]
            for stage in range(1 if discrete else 4):
                for i in range(len(drive)):
                    for lane in range(lanes):
                        table[size + i, lane] = drive[i, first + lane, step, (stage + 1) // 2]
                _fill(operations, table, size + len(drive), lanes)
                for i in range(size):
                    for lane in range(lanes):
                        rate[i, lane] = 0.0
                for entry in range(len(rows)):
                    row, i, coefficient = rows[entry], equations[entry], coefficients[entry]
                    for lane in range(lanes):
                        rate[i, lane] += coefficient * table[row, lane]
                share, ahead = (1 / 3 if 0 < stage < 3 else 1 / 6), (0.5 if stage < 2 else 1.0)
                for i in range(size):
                    for lane in range(lanes):
                        total[i, lane] += share * h[lane] * rate[i, lane]
                        table[i, lane] = now[i, lane] + ahead * h[lane] * rate[i, lane]
            for i in range(size):
                low, high = box[0, i], box[1, i]
                for lane in range(lanes):
                    value = rate[i, lane] if discrete else total[i, lane]
                    value = max(value, low) if value < high else high
                    now[i, lane] = paths[i, first + lane, step + 1] = value
    return paths


@kernel
def sensitivities(
    jacobians: Array,
    values: Array,
    rows: Array,
    equations: Array,
    columns: Array,
    factors: Array,
    steps: Array,
    weights: Array,
    discrete: bool,
    found: Array,
) -> None:
    """Fill `found` (path, sample, variable, column) with weighted derivatives of the paths.

    The first columns are for the start, and the others obey S' = J S + Θ, by the trapezoidal rule
    on the exact `jacobians` (to, from, path, step) of the steps. Entry e adds factors[e] times
    values[rows[e]] to Θ[equations[e], columns[e]].
    """
    count, samples, size, width = found.shape
    substeps = steps.shape[1] // max(1, samples - 1)
    now, later, forcing = np.empty((size, width)), np.empty((size, width)), np.empty((size, width))
    for path in range(count):
        for i in range(size):
            for c in range(width):
                now[i, c] = 1.0 if c == i else 0.0
        before = 0.0
        for step in range(steps.shape[1] + 1):
            for i in range(size):
                for c in range(width):
                    forcing[i, c] = 0.0
            for e in range(len(rows)):
                forcing[equations[e], size + columns[e]] += factors[e] * values[rows[e], path, step]
            if step % substeps == 0:
                sample = step // substeps
                for i in range(size):
                    weight = weights[path, sample, i]
                    for c in range(width):
                        found[path, sample, i, c] = weight * (now[i, c] + before * forcing[i, c])
            if step == steps.shape[1]:
                break
            after = 0.0 if discrete else steps[path, step] / 2
            for i in range(size):
                for c in range(width):
                    now[i, c] += (before + after) * forcing[i, c]
                    later[i, c] = forcing[i, c] if discrete else 0.0
            for i in range(size):
                for j in range(size):
                    slope = jacobians[i, j, path, step]
                    for c in range(width):
                        later[i, c] += slope * now[j, c]
            for i in range(size):
                for c in range(width):
                    now[i, c] = later[i, c]
            before = after
