"""A plugin with a system, a reducer and a preset."""

from pathlib import Path

import symred


@symred.hook
def symred_components() -> list[symred.Entry]:
    return [
        symred.Entry("system", "lorenz96", "symred_lorenz96.system:Lorenz96", "Waves round a ring"),
        symred.Entry(
            "reducer",
            "quadratic",
            "symred_lorenz96.reducer:Quadratic",
            "POD with a quadratic decoder",
        ),
    ]


@symred.hook
def symred_presets() -> list[Path]:
    return [Path(__file__).with_name("lorenz96.toml")]
