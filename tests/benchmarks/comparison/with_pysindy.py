"""pysindy: sparse ODEs of a few variables, and sparse PDEs in the strong and the weak form."""

import math
import re
from functools import cache, partial
from itertools import islice, product

import numpy as np
import pysindy
import torch

from symred.numerics.semilinear import Semilinear

from .entries import Entry, integrated, timed

SNAPSHOTS = {1: (250, 2000), 2: (40, 200)}
"""By the number of axes. Each point gives a row of the regression, so a part of the data serves."""
SUBSTEPS = 12
"""Of the exponential integrator: its own error is then far below that of the coefficients."""


def entries(case):
    return _pdes(case) if case.periodic else _odes(case)


def _odes(case):
    for degree, threshold, ridge in product((2, 3), (1e-4, 1e-3, 1e-2, 1e-1), (1e-6, 0.05)):
        optimizer = pysindy.STLSQ(threshold, ridge)
        library, rates = pysindy.PolynomialLibrary(degree), pysindy.FiniteDifference(order=8)
        model, seconds = timed(pysindy.SINDy(optimizer, library, rates).fit, case.train, case.dt)
        forecast = partial(_ode_forecast, case, library.powers_, model.coefficients())
        settings = f"degree {degree}, threshold {threshold}, ridge {ridge}"
        yield Entry("SINDy", settings, case.rows.shape[1], seconds, forecast)


def _ode_forecast(case, powers, coefficients, pasts):
    def rates(rows):
        return np.prod(rows[:, None] ** powers, 2) @ coefficients.T

    return integrated(rates, pasts[:, -1], case.lead * case.dt)


def _pdes(case):
    forms = {"PDE-FIND": _strong} | ({"weak PDE-FIND": _weak} if case.forcing is None else {})
    for method, count, threshold in product(forms, SNAPSHOTS[len(case.periodic)], (0.01, 0.05)):
        model, seconds = timed(_pde, case, forms[method], case.train[:count], threshold)
        terms = dict(zip(model.get_feature_names(), model.coefficients()[0], strict=True))
        forecast = partial(_pde_forecast, case, {name: c for name, c in terms.items() if c})
        settings = f"{count} snapshots, threshold {threshold}"
        yield Entry(method, settings, case.rows.shape[1], seconds, forecast, model.equations(5)[0])


def _pde(case, form, snapshots, threshold):
    """Of the field w. For a flow, the velocity (u, v) and the force's shape f are its inputs."""
    spectrum, times = Spectrum(case), case.dt * np.arange(len(snapshots))
    names = "w" if case.forcing is None else "wuvf"
    modes = spectrum.modes(torch.from_numpy(snapshots))
    w, *inputs = (spectrum.factor(modes, name).movedim(0, -1)[..., None].numpy() for name in names)
    rates = pysindy.FiniteDifference(order=8, axis=-2)
    model = pysindy.SINDy(pysindy.STLSQ(threshold, 1e-5), form(case, times), rates)
    controls = np.concatenate(inputs, -1) if inputs else None
    return model.fit(w, times, u=controls, feature_names=list(names))


def _strong(case, _):
    grid = np.stack(np.meshgrid(*_points(case), indexing="ij"), -1).squeeze()
    options = {"spatial_grid": grid, "differentiation_method": pysindy.SpectralDerivative}
    powers = partial(pysindy.PolynomialLibrary, include_bias=False)
    if case.forcing is None:
        return pysindy.PDELibrary(powers(2), derivative_order=4, **options)
    slopes = pysindy.PDELibrary(powers(1), derivative_order=2, include_interaction=False, **options)
    libraries, inputs = [powers(1), slopes], [[1, 2, 3], [0]]
    return pysindy.GeneralizedLibrary(libraries, [[1, 1]], inputs)


def _weak(case, times):
    np.random.seed(0)  # noqa: NPY002 - The library draws its windows from the global generator.
    grid = np.stack(np.meshgrid(*_points(case), times, indexing="ij"), -1)
    return pysindy.WeakPDELibrary(
        pysindy.PolynomialLibrary(2, include_bias=False),
        derivative_order=4,
        spatiotemporal_grid=grid,
        K=len(times) // 4,
        H_xt=[5.0, 3.0],
        p=8,
        differentiation_method=pysindy.SpectralDerivative,
    )


def _points(case):
    axes = zip(case.periodic.values(), case.train.shape[1:], strict=True)
    return [length * np.arange(size) / size for length, size in axes]


class Spectrum:
    """The Fourier modes of a case's fields, and the factors of terms as pysindy names them."""

    def __init__(self, case):
        self.case, self.shape = case, case.train.shape[1:]
        self.dims = list(range(-len(self.shape), 0))
        numbers = [torch.fft.fftfreq(size, 1 / size).double() for size in self.shape]
        numbers[-1] = numbers[-1][: self.shape[-1] // 2 + 1].abs()
        numbers = torch.meshgrid(*numbers, indexing="ij")
        self.ik = [
            2j * math.pi * n / s for n, s in zip(numbers, case.periodic.values(), strict=True)
        ]
        self.unaliased = math.prod(
            3 * n.abs() < s for n, s in zip(numbers, self.shape, strict=True)
        )

    def modes(self, fields):
        return torch.fft.rfftn(fields, dim=self.dims)

    def fields(self, modes):
        return torch.fft.irfftn(modes, self.shape, self.dims)

    def symbol(self, axes):
        """Of a derivative along these axes, such as "112"."""
        return math.prod((self.ik[int(axis) - 1] for axis in axes), start=1 + 0 * self.ik[0])

    def factor(self, modes, name, axes=""):
        if name == "f":
            return torch.from_numpy(self.case.forcing).expand(len(modes), -1, -1)
        if name != "w":
            stream = (-1 / sum(ik**2 for ik in self.ik).real).nan_to_num(0, 0, 0)
            modes = modes * (stream * (self.ik[1] if name == "u" else -self.ik[0]))
        return self.fields(modes * self.symbol(axes))


def _pde_forecast(case, terms, pasts):
    """pysindy cannot integrate a PDE, so its equation gets the scheme that made the data."""
    spectrum, products = Spectrum(case), []
    symbol = 0 * spectrum.symbol("")
    for name, coefficient in terms.items():
        factors = re.findall(r"([wuvf])_?(\d*)", name.replace("w^2", "w w"))
        if len(factors) == 1 and factors[0][0] == "w":
            symbol += coefficient * spectrum.symbol(factors[0][1])
        else:
            products.append((coefficient, factors))

    def nonlinear(modes):
        value = cache(partial(spectrum.factor, modes))
        total = sum((c * math.prod(value(*f) for f in own) for c, own in products), 0 * value("w"))
        return spectrum.modes(total) * spectrum.unaliased

    equation = Semilinear(symbol * spectrum.unaliased, nonlinear, spectrum.modes, spectrum.fields)
    path = equation.march(torch.from_numpy(pasts[:, -1]), case.dt, case.dt / SUBSTEPS)
    return next(islice(path, case.lead - 1, None)).numpy()
