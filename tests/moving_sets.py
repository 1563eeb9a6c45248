"""Patterns that turn or travel, in closed form."""

import numpy as np


def square(size, half=1.5):
    return np.meshgrid(*[np.linspace(-half, half, size)] * 2, indexing="ij")


def turning_wave(x, y, times, angle=0.0):
    """Two arms that breathe while they turn unevenly; the whole is turned by `angle`."""
    r, t = np.hypot(x, y), np.reshape(times, (-1, *[1] * np.ndim(x)))
    p = np.arctan2(y, x) - angle - 0.7 * t - 0.4 * np.sin(1.13 * t)
    second = 4 * r**2 * (1 + 0.5 * np.cos(1.13 * t)) * np.cos(2 * p - 3 * r)
    return np.exp(-4 * r**2) * (3 * r * np.cos(p - 6 * r) + second + 0.3 * np.sin(1.13 * t))


def breathing_front(x, times, start=-25.0):
    """From -1 to 1. Its width, its speed and a bump on it oscillate."""
    t = np.reshape(times, (-1, 1))
    s = (x - start - 0.5 * t - 0.3 * np.sin(1.3 * t)) / 1.5
    return np.tanh(s * (1 + 0.25 * np.cos(1.3 * t))) + 0.25 * np.sin(1.3 * t) / np.cosh(s)


def breathing_pulse(x, times, start=-25.0):
    """On a far field of 3."""
    t = np.reshape(times, (-1, 1))
    s = x - start - 0.5 * t
    even = (1 + 0.3 * np.sin(1.3 * t)) / np.cosh(s / 1.5)
    return 3 + even + 0.2 * np.cos(1.3 * t) * s * np.exp(-(s**2) / 3)


def miss(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)
