"""Fields from an independent solver, each with the terms of its true equations."""

from dataclasses import dataclass, field

import numpy as np
from scipy import fft

TAU = 2 * np.pi
MIRROR = {"translate": ["x"], "generators": [{"reflect": ["x"], "sign": -1}]}


@dataclass
class Case:
    data: np.ndarray
    dt: float
    axes: list
    periodic: dict
    truth: list
    """For each field, the coefficient of each term as `lines` spells it."""
    said: dict = field(default_factory=dict)

    def noisy(self, share, seed=0):
        draw = np.random.default_rng(seed).standard_normal((*self.data.shape, 2))
        draw = draw @ [1, 1j] / 2**0.5 if np.iscomplexobj(self.data) else draw[..., 0]
        others = tuple(i for i, name in enumerate(self.axes) if name != "field")
        return self.data + share * self.data.std(others, keepdims=True) * draw

    def arguments(self):
        return {"dt": self.dt, "axes": self.axes, "periodic": self.periodic} | self.said


def marched(start, linear, nonlinear, dt, substeps, count, skip, axes=(-1,)):
    """Fourth-order Runge-Kutta with an integrating factor; `nonlinear` maps modes to modes."""
    h, v, states = dt / substeps, fft.fftn(start, axes=axes), []
    e = np.exp(linear * h / 2)
    for _ in range(skip + count):
        states.append(fft.ifftn(v, axes=axes))
        for _ in range(substeps):
            a = nonlinear(v)
            b = nonlinear(e * (v + h / 2 * a))
            c = nonlinear(e * v + h / 2 * b)
            d = nonlinear(e * (e * v + h * c))
            v = e * (e * (v + h / 6 * a) + h / 3 * (b + c)) + h / 6 * d
        if not np.iscomplexobj(start):
            v = fft.fftn(fft.ifftn(v, axes=axes).real, axes=axes)
    return np.array(states[skip:]) if np.iscomplexobj(start) else np.array(states[skip:]).real


def waves(size, length):
    return TAU * fft.fftfreq(size, length / size)


def smooth(shape, seed, cut=6):
    noise = np.random.default_rng(seed).standard_normal(shape)
    numbers = np.meshgrid(*(fft.fftfreq(n, 1 / n) for n in shape), indexing="ij")
    size = np.sqrt(sum(n**2 for n in numbers))
    values = fft.ifftn(fft.fftn(noise) * (size > 0) * (size <= cut)).real
    return values / values.std()


def kuramoto_sivashinsky(size=64, length=22.0, count=2000, seed=0, substeps=10):
    k = waves(size, length)

    def nonlinear(v):
        return -0.5j * k * fft.fft(fft.ifft(v).real ** 2)

    start = smooth((size,), seed, length / 6)
    data = marched(start, k**2 - k**4, nonlinear, 0.25, substeps, count, 300)
    truth = [{"u*u_x": -1, "u_xx": -1, "u_xxxx": -1}]
    return Case(data, 0.25, ["time", "x"], {"x": length}, truth)


def korteweg_de_vries(count=400):
    k, x = waves(256, 50.0), np.arange(256) * 50 / 256
    start = sum(c / 2 / np.cosh(c**0.5 / 2 * (x - at)) ** 2 for c, at in ((2, 12), (0.8, 26)))

    def nonlinear(v):
        return -3j * k * fft.fft(fft.ifft(v).real ** 2) * (abs(k) < 2 / 3 * k.max())

    data = marched(start, 1j * k**3, nonlinear, 0.05, 20, count, 0)
    return Case(data, 0.05, ["time", "x"], {"x": 50.0}, [{"u*u_x": -6, "u_xxx": -1}])


def ginzburg_landau(count=600):
    k = waves(128, 50.0)

    def nonlinear(v):
        u = fft.ifft(v)
        return -(1 - 1.5j) * fft.fft(abs(u) ** 2 * u)

    start = smooth((128,), 0) + 1j * smooth((128,), 1)
    data = marched(start, 1 - (1 + 2j) * k**2, nonlinear, 0.1, 10, count, 100)
    truth = [{"u": 1, "u_xx": 1 + 2j, "u**2*conjugate(u)": -1 + 1.5j}]
    return Case(data, 0.1, ["time", "x"], {"x": 50.0}, truth)


def gray_scott(size=64, count=200):
    k2 = waves(size, 0.5)[:, None] ** 2 + waves(size, 0.5) ** 2
    spots = (smooth((size, size), 0) > 1).astype(float)
    spots = fft.ifftn(fft.fftn(spots) * np.exp(-5e-5 * k2)).real

    def nonlinear(modes):
        u, v = fft.ifft2(modes).real
        return fft.fft2([0.03 - u * v * v, u * v * v])

    linear = np.array([-2e-5 * k2 - 0.03, -1e-5 * k2 - 0.085])
    start = np.array([1 - 0.5 * spots, 0.25 * spots])
    data = marched(start, linear, nonlinear, 4.0, 4, count, 5, (-2, -1))
    truth = [
        {"u_xx": 2e-5, "u_yy": 2e-5, "u*v**2": -1, "u": -0.03, "1": 0.03},
        {"v_xx": 1e-5, "v_yy": 1e-5, "u*v**2": 1, "v": -0.085},
    ]
    return Case(data, 4.0, ["time", "field", "x", "y"], {"x": 0.5, "y": 0.5}, truth)


def lorenz_96(count=3000, dt=0.01, seed=0):
    def nonlinear(v):
        x = fft.ifft(v).real
        return fft.fft((np.roll(x, -1) - np.roll(x, 2)) * np.roll(x, 1) + 10)

    data = marched(3 * smooth((40,), seed, 20), -1.0, nonlinear, dt, 6, count, round(5 / dt))
    truth = [{"u[i+1]*u[i-1]": 1, "u[i-1]*u[i-2]": -1, "u[i]": -1, "1": 10}]
    return Case(data, dt, ["time", "i"], {"i": 40.0}, truth)


def kolmogorov(n=2, reynolds=14.4, size=32, count=200, dt=0.5):
    import symred

    flow = symred.system("kolmogorov", wavenumber=n, reynolds=reynolds, grid=size)
    start = flow.simulate(flow.starts(1, np.random.default_rng(0))[0].double(), 1, 60.0)[-1]
    truth = {"u_xx": 1 / reynolds, "u_yy": 1 / reynolds, f"cos({n}*y)": -n}
    truth |= {"u_x*∇⁻²u_y": 1, "u_y*∇⁻²u_x": -1}
    data = flow.simulate(start, count - 1, dt)
    return Case(data, dt, ["time", "x", "y"], {"x": TAU, "y": TAU}, [truth])


def tracking_error(model, data, steps, count=20):
    """The mean distance from forecast to truth, over that between two random snapshots."""
    starts = np.linspace(0, len(data) - steps - 1, count).astype(int)
    forecast = model.forecast(data[starts], steps)[:, -1]
    shuffled = np.random.default_rng(0).permutation(data)
    pairs = ((forecast, data[starts + steps]), (data, shuffled))
    miss, apart = (np.linalg.norm((a - b).reshape(len(a), -1), axis=1).mean() for a, b in pairs)
    return miss / apart


def valid_steps(model, data, steps, count=10):
    """The mean number of steps until the rms error passes half the data's deviation."""
    starts = np.linspace(0, len(data) - steps - 1, count).astype(int)
    truth = data[starts[:, None] + np.arange(steps + 1)]
    errors = np.sqrt(((model.forecast(data[starts], steps) - truth) ** 2).mean(2))
    return (errors <= data.std() / 2).cumprod(1).sum(1).mean() - 1


def worst_error(equations, truth):
    """The largest relative error of a coefficient; infinite unless the terms are the true ones."""
    import sympy

    errors = []
    for (_, side), expected in zip(equations._with_subscripts("∇⁻²", 12), truth, strict=True):
        found = {}
        for part in sympy.Add.make_args(sympy.expand(side)):
            number, term = part.as_independent(*part.free_symbols, as_Add=False)
            found[str(term)] = found.get(str(term), 0) + complex(number)
        if set(found) != set(expected):
            return np.inf
        errors += [abs(found[term] / value - 1) for term, value in expected.items()]
    return max(errors)
