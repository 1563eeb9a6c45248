"""The layout of a state, from the settings and a look at the snapshots."""

import logging
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

import symred
from symred.data.layout import FIELD_AXIS, Axis, Layout, is_real
from symred.data.trajectories import CHUNK_VALUES, spread
from symred.errors import unknown
from symred.readers.grids import repeats_end
from symred_plugins.systems.files.completion import is_lone_oscillation
from symred_plugins.systems.files.series import Series
from symred_plugins.systems.files.settings import ORDER, FileSettings

logger = logging.getLogger("symred")

SAMPLE = 32


def describe(every: list[Series], settings: FileSettings, lag: float | None) -> Layout:
    first = every[0]
    for name in settings.periodic:
        if name not in first.axes:
            raise unknown("axis in `periodic`", name, first.axes)
    if dict(zip(first.axes, first.shape, strict=True)).get(ORDER, 2) != 2:
        raise symred.UserError('The axis "order" must hold two entries: value, then rate.')
    picks = spread(first.length, min(SAMPLE, 1 + 16 * CHUNK_VALUES // math.prod(first.shape)))
    sample = np.concatenate([first.read(index, index + 1, False) for index in picks.tolist()])
    axes = [_axis(first, i, sample, settings) for i, name in enumerate(first.axes) if name != ORDER]
    if lag:
        axes[0] = axes[0].model_copy(update={"lag": lag})
    order = settings.order or 1
    if not settings.order and is_lone_oscillation(every):
        logger.info("One variable cannot oscillate by itself, so its rate joins the state.")
        order = 2
    return Layout.parse(
        {
            "axes": axes
            or [Axis(name=FIELD_AXIS, size=1, labels=tuple(settings.fields or ())[:1])],
            "order": order,
            "name": settings.variable if isinstance(settings.variable, str) else "state",
            "complex": sample.dtype.kind == "c" and _is_complex(every),
        }
    )


def _axis(series: Series, index: int, sample: NDArray[Any], settings: FileSettings) -> Axis:
    name, size = series.axes[index], series.shape[index]
    labels = tuple(settings.fields or series.labels) if name == FIELD_AXIS else ()
    if settings.fields and labels and len(set(labels)) != size:
        raise symred.UserError(f"`fields` must give {size} different name(s), one for each field.")
    repeated = name in settings.periodic and repeats_end(sample, 1 + index)
    if repeated:
        logger.info("The last point along %s repeats the first, and is not counted twice.", name)
    return Axis(
        name=name,
        size=size - repeated,
        period=settings.periodic.get(name),
        repeats_end=repeated,
        labels=labels if len(set(labels)) == size else (),
    )


def _is_complex(every: list[Series]) -> bool:
    size = 1 + CHUNK_VALUES // math.prod(every[0].shape)
    blocks = (s.checked(i, i + size, False) for s in every for i in range(0, s.length, size))
    if all(map(is_real, blocks)):
        logger.info("The imaginary part is only numerical noise, and is dropped.")
        return False
    return True
