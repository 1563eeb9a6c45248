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


def signal(seed, count, dt, kind="smooth", period=8.0):
    """An input of about unit size, as a function of a step's number and of the share of it."""
    rng = np.random.default_rng(seed)
    rates, phases = TAU / period * rng.uniform(0.2, 1.5, 5), rng.uniform(0, TAU, 5)
    table = rng.uniform(-1.7, 1.7, count + 1)
    return {
        "smooth": lambda n, s: 0.63 * np.sin(rates * dt * (n + s) + phases).sum(),
        "held": lambda n, s: table[n],
        "switched": lambda n, s: table[n // 12],
        "linear": lambda n, s: (1 - s) * table[n] + s * table[n + 1],
    }[kind]


def driven(start, linear, nonlinear, inputs, dt, substeps, count, skip):
    """`marched`, where `nonlinear` takes the `inputs` by name. Their samples are returned too."""
    h, v, states = dt / substeps, fft.fftn(start), []
    e = np.exp(linear * h / 2)
    for n in range(skip + count):
        states.append(fft.ifftn(v) if np.iscomplexobj(start) else fft.ifftn(v).real)
        v = fft.fftn(states[-1])
        for i in range(substeps):
            first, middle, last = (
                {name: f(n, (i + s) / substeps) for name, f in inputs.items()} for s in (0, 0.5, 1)
            )
            a = nonlinear(v, **first)
            b = nonlinear(e * (v + h / 2 * a), **middle)
            c = nonlinear(e * v + h / 2 * b, **middle)
            d = nonlinear(e * (e * v + h * c), **last)
            v = e * (e * (v + h / 6 * a) + h / 3 * (b + c)) + h / 6 * d
    samples = {name: [f(n, 0) for n in range(skip, skip + count)] for name, f in inputs.items()}
    return np.array(states[skip:]), {"inputs": {name: np.array(s) for name, s in samples.items()}}


def pushed_cells(kind="smooth", count=600, seed=0, speed=0.0):
    """Kuramoto-Sivashinsky in a stream of this `speed`, under a uniform force and a drag."""
    k, kept = waves(64, 22.0), abs(fft.fftfreq(64)) < 1 / 3

    def nonlinear(v, a):
        return -0.5j * k * kept * fft.fft(fft.ifft(v).real ** 2) + 0.1 * a * 64 * (k == 0)

    linear, inputs = (
        k**2 - k**4 - 0.02 - 1j * speed * k,
        {"a": signal(seed, count + 80, 0.25, kind)},
    )
    data, said = driven(smooth([64], seed), linear, nonlinear, inputs, 0.25, 10, count, 80)
    truth = {"u*u_x": -1, "u_xx": -1, "u_xxxx": -1, "u": -0.02, "a": 0.1}
    return Case(data, 0.25, ["time", "x"], {"x": 22.0}, [truth], said)


def stirred_burgers(kind="smooth", count=600, seed=0):
    """With a viscosity `nu` that is modulated, a steady wave of force, and an actuator."""
    x, k = TAU * np.arange(64) / 64, waves(64, TAU)

    def nonlinear(v, a, nu):
        force = fft.fft(0.5 * np.sin(x) + a * np.cos(2 * x))
        advection = -0.5j * k * (abs(k) < 21) * fft.fft(fft.ifft(v).real ** 2)
        return advection - (nu - 0.3) * k**2 * v + force

    swing = signal(seed + 100, count + 20, 0.05, kind, 2.0)
    inputs = {"a": signal(seed, count + 20, 0.05, kind, 2.0)}
    inputs["nu"] = lambda n, s: 0.3 + 0.07 * swing(n, s)
    data, said = driven(
        0.5 * smooth([64], seed, 3), -0.3 * k**2, nonlinear, inputs, 0.05, 8, count, 20
    )
    truth = {"u*u_x": -1, "nu*u_xx": 1, "sin(x)": 0.5, "a*cos(2*x)": 1}
    return Case(data, 0.05, ["time", "x"], {"x": TAU}, [truth], said)


def pumped_waves(kind="smooth", count=600, seed=0):
    """Ginzburg-Landau with a modulated gain."""
    k = waves(128, 50.0)

    def nonlinear(v, g):
        u = fft.ifft(v)
        return g * v - (1 - 1.5j) * fft.fft(abs(u) ** 2 * u) * (abs(fft.fftfreq(128)) < 1 / 3)

    swing = signal(seed, count + 200, 0.05, kind, 4.0)
    inputs, start = {"g": lambda n, s: 1 + 0.3 * swing(n, s)}, smooth([128], seed) + 0.5j
    data, said = driven(start, -(1 + 2j) * k**2, nonlinear, inputs, 0.05, 5, count, 200)
    truth = {"g*u": 1, "u_xx": 1 + 2j, "u**2*conjugate(u)": -1 + 1.5j}
    return Case(data, 0.05, ["time", "x"], {"x": 50.0}, [truth], said)


def seasons(kind="smooth", count=1500, seed=0):
    """Lorenz-96 with a forcing that varies about 8."""

    def nonlinear(v, F):
        u = fft.ifft(v).real
        return fft.fft((np.roll(u, -1) - np.roll(u, 2)) * np.roll(u, 1) + F)

    swing = signal(seed, count + 300, 0.01, kind, 1.0)
    inputs = {"F": lambda n, s: 8 + 2 * swing(n, s)}
    data, said = driven(3 * smooth([40], seed, 20), -1.0, nonlinear, inputs, 0.01, 2, count, 300)
    truth = {"u[x+1]*u[x-1]": 1, "u[x-1]*u[x-2]": -1, "u[x]": -1, "F": 1}
    return Case(data, 0.01, ["time", "x"], {"x": 40.0}, [truth], said)


def breathing_flow(kind="smooth", count=200, seed=0):
    """Kolmogorov flow at a Reynolds number of 14.4, whose forcing has a modulated amplitude."""
    kx, ky = np.meshgrid(*[waves(32, TAU)] * 2, indexing="ij")
    squares, kept = kx**2 + ky**2, (abs(kx) <= 10) & (abs(ky) <= 10)
    force = fft.fft2(-2 * np.cos(2 * TAU * np.arange(32) / 32) * np.ones((32, 1)))

    def nonlinear(v, a):
        psi = v / np.where(squares, squares, 1)
        u, w, x, y = fft.ifft2(1j * np.stack([ky * psi, -kx * psi, kx * v, ky * v])).real
        return a * force - kept * fft.fft2(u * x + w * y)

    swing = signal(seed, count + 40, 0.25, kind)
    inputs, start = {"a": lambda n, s: 1 + 0.3 * swing(n, s)}, 2 * smooth([32, 32], seed, 4)
    data, said = driven(start, -squares / 14.4, nonlinear, inputs, 0.25, 10, count, 40)
    truth = {"u_xx": 1 / 14.4, "u_yy": 1 / 14.4, "a*cos(2*y)": -2}
    truth |= {"u_x*∇⁻²u_y": 1, "u_y*∇⁻²u_x": -1}
    return Case(data, 0.25, ["time", "x", "y"], {"x": TAU, "y": TAU}, [truth], said)
