"""A true trajectory beside its forecast, in whatever form suits the state's axes."""

from collections.abc import Callable, Iterator, Sequence
from io import BytesIO
from itertools import islice
from typing import Any

import numpy as np
import torch
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure, SubFigure
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from symred.analysis.evaluation import Evaluation
from symred.data.layout import Layout
from symred.report.labels import axis_label, field_names, moment, positions, time_label
from symred.report.raster import rastered
from symred.report.style import MODEL, MUTED, TRUTH, WIDTH, Picture, canvas, plain
from symred.report.views import ROWS, View, views

SNAPSHOTS = 5
MOST_FRAMES, MOST_TIMES, MOST_POINTS = 51, 1000, 1000
MOST_FIELDS, MOST_VARIABLES = 4, 8
PIXELS = 260
"""Across one plane."""


def field_pictures(evaluation: Evaluation) -> Iterator[Picture]:
    """The forecast of median error beside the truth, and an animation if states are planes."""
    bench, start = evaluation.bench, evaluation.tracking.typical_start
    horizon, model = bench.report_steps[-1], bench.model
    some = bench.test.read(start + torch.linspace(0, horizon, SNAPSHOTS).long())
    layout, painted, plane = rastered(model.layout, model.normalisation.undo(some), PIXELS)
    count = min(horizon + 1, MOST_FRAMES if len(layout.spatial) > 1 else MOST_TIMES)
    steps = torch.linspace(0, horizon, count).round().long()
    path = bench.forecast(torch.tensor([start]), horizon)

    def drawn(states_at: Callable[[Tensor], Tensor]) -> Tensor:
        pieces = (states_at(chunk).double() for chunk in bench.test.chunks(steps))
        return torch.cat([painted(model.normalisation.undo(piece)) for piece in pieces])

    truth = drawn(lambda chunk: bench.test.read(start + chunk))
    forecast = drawn(lambda chunk: model.states_of(path[0, chunk.numpy()]))
    times = steps.numpy() * bench.test.dt

    most = MOST_FIELDS if layout.spatial else MOST_VARIABLES
    shown = list(islice(views(truth, forecast, layout, plane), most))
    kind = "bursting " if "bursting" in evaluation.tracking.curves else ""
    caption = f"From the {kind}start of median error. Time is counted from that start."
    if (fields := len(field_names(layout))) * (1 + layout.complex) > most:
        caption += f" These are the first {most // (1 + layout.complex)} of {fields} variables."
    if layout.spatial and any(np.isnan(view.values).any() for view in shown):
        caption += " Places without a value are grey."
    yield Picture("fields.png", "Truth and forecast", caption, comparison(shown, times, layout))
    if len(layout.spatial) > 1:
        caption = f"It shows {shown[0].title}, on the axes and in the colours of the figure above."
        movie = _animation(shown[0], times, layout)
        yield Picture("fields.gif", "The same forecast, in motion", caption, None, movie)


def comparison(shown: Sequence[View], times: NDArray[Any], layout: Layout) -> Figure:
    """Truth and forecast: as curves, as space-time diagrams, or as rows of snapshots."""
    if not layout.spatial:
        return _curves(shown, times, layout)
    lines = len(layout.spatial) == 1
    height = 4.6 if lines else 1.3 + 4.4 * shown[0].tallness
    figure = Figure(figsize=(WIDTH, height * len(shown)), layout="constrained")
    for part, view in zip(figure.subfigures(len(shown), squeeze=False).flat, shown, strict=True):
        panels = (_space_time if lines else _snapshots)(part, view, times, layout)
        part.suptitle(plain(view.title))
        bars = ((0, panels[:2], view.label, 24), (2, panels[2], ROWS[2], 12))
        for row, beside, label, aspect in bars:
            name, norm = view.colours[row]
            scale = ScalarMappable(norm, name)
            part.colorbar(scale, ax=beside, label=label, aspect=aspect, shrink=0.9, pad=0.02)
    return figure


def _curves(shown: Sequence[View], times: NDArray[Any], layout: Layout) -> Figure:
    figure, panels = canvas(0.8 + 1.2 * len(shown), len(shown), 1, sharex=True)
    for panel, view in zip(panels[:, 0], shown, strict=True):
        panel.margins(y=0.2)
        panel.plot(times, view.values[0], color=TRUTH, label="truth")
        panel.set(ylabel=view.label, ylim=panel.get_ylim())  # A forecast may diverge.
        panel.plot(times, view.values[1], "--", color=MODEL, label="forecast")
    panels[-1, 0].set_xlabel(time_label(layout))
    figure.align_ylabels()
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside upper right", ncols=2)
    return figure


def _space_time(part: SubFigure, view: View, times: NDArray[Any], layout: Layout) -> NDArray[Any]:
    (axis,) = view.axes
    panels = part.subplots(3, 1, sharex=True, sharey=True, squeeze=False)
    every = -(-axis.size // MOST_POINTS)
    points = np.sort(positions(axis))[::every]
    for (panel,), name, values, (colours, norm) in zip(
        panels, ROWS, view.rows[..., ::every], view.colours, strict=True
    ):
        panel.pcolormesh(times, points, values.T, cmap=colours, norm=norm, rasterized=True)
        panel.set(ylabel=axis_label(axis), facecolor=MUTED)
        panel.set_title(name, loc="left", pad=3)
    panels[-1, 0].set_xlabel(time_label(layout))
    return np.asarray(panels)


def _snapshots(part: SubFigure, view: View, times: NDArray[Any], layout: Layout) -> NDArray[Any]:
    moments = np.linspace(0, len(times) - 1, min(SNAPSHOTS, len(times))).round().astype(int)
    panels: Any = part.subplots(3, len(moments), sharex=True, sharey=True, squeeze=False)
    for row, (colours, norm) in enumerate(view.colours):
        for panel, index in zip(panels[row], moments, strict=True):
            pixels = view.image(row, index, PIXELS)
            # Matplotlib resamples in single precision, which a field far from zero cannot bear.
            shades = colormaps[colours](norm(pixels))
            panel.imshow(shades, origin="lower", extent=view.extent, aspect="auto")
            panel.set(box_aspect=view.tallness, facecolor=MUTED)
            panel.tick_params(labelsize=8)
        panels[row, 0].set_ylabel(f"{ROWS[row]}\n{axis_label(view.axes[1])}")
    for top, bottom, index in zip(panels[0], panels[-1], moments, strict=True):
        top.set_title(plain(moment(times[index], layout)))
        bottom.set_xlabel(axis_label(view.axes[0]))
    return np.asarray(panels)


def _animation(view: View, times: NDArray[Any], layout: Layout) -> bytes:
    """A GIF drawn straight into palette images, some fifty times faster than through a figure."""
    gap, header, levels = 12, 26, 65  # An odd count gives zero a colour of its own.
    black, white, grey = range(3 * levels, 3 * levels + 3)
    ramps = [colormaps[name](np.linspace(0, 1, levels), bytes=True) for name, _ in view.colours]
    palette = [*np.concatenate(ramps)[:, :3].flatten().tolist(), *[0] * 3, *[255] * 3, *[160] * 3]
    size = (3 * PIXELS + 2 * gap, round(PIXELS * view.tallness) + header)
    font, frames = ImageFont.load_default(15), []
    for index, time in enumerate(times):
        frame = Image.new("P", size, white)
        frame.putpalette(palette)
        for row, (_, norm) in enumerate(view.colours):
            shares = np.asarray(norm(view.image(row, index, PIXELS)[::-1]))
            shades = row * levels + (shares * levels).clip(0, levels - 1)
            pixels = np.nan_to_num(shades, nan=grey).astype(np.uint8)
            left = row * (PIXELS + gap)
            frame.paste(Image.frombytes("P", pixels.shape[::-1], pixels.tobytes()), (left, header))
            label = ROWS[row] if row else f"{ROWS[row]}, {moment(time, layout)}"
            ImageDraw.Draw(frame).text((left, 3), label, black, font)
        frames.append(frame)
    buffer = BytesIO()
    frames[0].save(buffer, "GIF", save_all=True, append_images=frames[1:], duration=110, loop=0)
    return buffer.getvalue()
