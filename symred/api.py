"""The functions that Python users call."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from symred.config.resolve import make_system, resolve
from symred.model import Model


def system(name: str, /, **settings: Any) -> Any:
    """A registered system, such as `system("kolmogorov", reynolds=14.4)`."""
    return make_system({"name": name, **settings})


def run(
    config: str | Path,
    out: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    seed: int | None = None,
) -> Model:
    """Fit, score and report a preset or a config file, as `symred run` does.

    `overrides` maps dotted keys to values. `out` is by default a free folder under runs/.
    """
    from symred.pipeline.runs import execute

    setup = resolve(config, {**(overrides or {}), **({} if seed is None else {"seed": seed})})
    return execute(setup, None if out is None else Path(out), Path(config).stem).model


def load(folder: str | Path) -> Model:
    """The model in a run folder."""
    return Model.load(folder)
