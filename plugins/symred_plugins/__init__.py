"""symred's own components, registered through the same hooks as anyone's."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import symred

if TYPE_CHECKING:
    from symred.data.layout import Layout
    from symred.data.trajectories import Trajectories
    from symred.symmetry.detection.law import LawWitness

FEW_VARIABLES = 6
"""Up to this many variables, a state needs no reduction, and cubic equations are quick to
search."""

_COMPONENTS = {
    "system": {
        "kolmogorov": ("systems.kolmogorov:Kolmogorov", "Two-dimensional flow under sine forcing"),
        "lorenz": ("systems.lorenz:Lorenz", "The Lorenz system, embedded in 128 points"),
        "reaction-diffusion": ("systems.reaction_diffusion:ReactionDiffusion", "A spiral wave"),
        "kuramoto-sivashinsky": (
            "systems.kuramoto_sivashinsky:KuramotoSivashinsky",
            "Spatio-temporal chaos on a periodic line",
        ),
        "equations": ("systems.equations:TypedEquations", "An ODE typed into the config"),
        "found": ("sindy.fields.system:FoundSystem", "The equations of a fitted `pde` model"),
        "files": ("systems.files:Files", "Your own snapshots"),
        "pendulum": ("systems.pendulum:Pendulum", "A video of a pendulum, of second order"),
    },
    "symmetry": {
        "generated": ("groups.generated:Generated", "A group closed from declared generators"),
    },
    "chart": {
        "none": ("charts.none:NoChart", "The states as they are"),
        "augment": ("charts.augment:Augment", "Random symmetric copies in training only"),
        "slice": ("charts.slice:Slice", "Continuous shifts factored out"),
        "equivariant": ("charts.equivariant:Equivariant", "Only laws that commute with the group"),
        "fundamental": ("charts.fundamental:Fundamental", "All the symmetry factored out"),
    },
    "indicator": {
        "fourier-sign": ("indicators.fourier_sign:FourierSign", "The signs of a few Fourier modes"),
        "template": ("indicators.template:Template", "The nearest image of a fitted template"),
    },
    "reducer": {
        "irmae-wd": ("reducers.irmae_wd:IrmaeWd", "An autoencoder that finds its own dimension"),
        "sindy-ae": ("sindy.autoencoder:SindyAe", "Coordinates in which the equations are sparse"),
        "sindy-ae-published": (
            "sindy.published:PublishedSindyAe",
            "The SINDy autoencoder as Champion et al. (2019) train it",
        ),
        "none": ("reducers.none:NoReducer", "The state's own variables, names and units"),
        "pod": ("reducers.pod:Pod", "The leading POD modes"),
    },
    "dynamics": {
        "neural-ode": ("dynamics.neural_ode:NeuralOde", "A stabilised neural ODE"),
        "neural-map": (
            "dynamics.neural_map:NeuralMap",
            "A neural map of the whole state, for data near the border of a slice",
        ),
        "sindy": ("sindy.dynamics:Sindy", "Sparse, readable equations"),
        "pde": ("sindy.fields.dynamics:Pde", "Sparse equations of fields on a periodic grid"),
        "local": ("dynamics.local:Local", "One small network for every point of a periodic grid"),
        "quadratic": ("dynamics.quadratic:Quadratic", "Regularised operator inference"),
        "linear": ("dynamics.linear:Linear", "An affine map fitted by least squares"),
    },
    "classifier": {
        "knn": ("classifiers.knn:Knn", "A vote of the nearest training latents"),
        "svm": ("classifiers.svm:Svm", "A support vector machine"),
    },
}


@symred.hook
def symred_components() -> Iterator[symred.Entry]:
    """Every built-in component. None is imported until it is used."""
    for kind, named in _COMPONENTS.items():
        for name, (target, summary) in named.items():
            yield symred.Entry(kind, name, f"{__name__}.{target}", summary)


@symred.hook
def symred_presets() -> list[Path]:
    """The configs that lie beside the systems."""
    return sorted(Path(__file__).parent.glob("systems/*/*.toml"))


@symred.hook
def symred_studies() -> list[Path]:
    """The built-in studies."""
    return sorted(Path(__file__).parent.glob("studies/*.toml"))


@symred.hook
def symred_defaults(layout: Layout) -> dict[str, Any]:
    """Equations for a few variables, and an autoencoder with a neural ODE for anything larger."""
    few = layout.size <= FEW_VARIABLES * layout.order or layout.past
    return {
        "symmetry": "generated",
        "chart": "fundamental",
        "reducer": "none" if few else "irmae-wd",
        "dynamics": "sindy" if few and not layout.axes[0].lag else "neural-ode",
        "evaluation": {
            "baseline": {"chart": "none", "reducer": "pod", "dynamics": "quadratic"},
            # Scoring builds whole states, so large ones are scored on fewer forecasts.
            "starts": min(1000, max(64, 2**22 // layout.size)),
            "long_forecasts": min(30, max(4, 2**18 // layout.size)),
        },
    }


@symred.hook
def symred_solver(data: Trajectories) -> symred.System | None:
    """The sparse equations of fields on a periodic grid, if the data singles them out."""
    from symred_plugins.sindy.fields.system import solver_behind

    return solver_behind(data)


@symred.hook
def symred_law(data: Trajectories, thorough: bool) -> LawWitness | None:
    """Sparse equations of a few variables or of a ring, or ones that fields nearly obey."""
    from symred_plugins.sindy.witness import law_behind

    return law_behind(data, thorough)
