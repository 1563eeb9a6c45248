"""A true trajectory beside its forecast, in whatever form suits the state's axes."""

from collections.abc import Iterator
from io import BytesIO

import numpy as np
import torch
from matplotlib import colormaps
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from symred.analysis.evaluation import Evaluation
from symred.data.layout import FIELD_AXIS, Layout
from symred.report.style import DIVERGING, MODEL, TRUTH, Picture, canvas, plain

COLUMNS = 6
MOST_FRAMES = 51
MOST_VARIABLES = 8
PANEL = 260
ROWS = ("truth", "forecast", "difference")


def field_pictures(evaluation: Evaluation) -> Iterator[Picture]:
    bench, start = evaluation.bench, evaluation.tracking.typical_start
    layout, horizon = bench.test.layout, bench.report_steps[-1]
    spatial = layout.spatial
    frames = min(horizon + 1, MOST_FRAMES if len(spatial) > 1 else 1000)
    steps = torch.linspace(0, horizon, frames).round().long()
    truth = bench.test.read(start + steps)
    model = bench.model
    forecast = model.states_of(model.path_from(model.code_of(truth[:1]), horizon)[0, steps.numpy()])
    truth, forecast = (model.normalisation.undo(states.double()) for states in (truth, forecast))
    times = steps * bench.test.dt
    kind = "bursting " if bench.system.bursts() else ""
    caption = f"From the held-out {kind}start of median error, in the original frame."

    if not spatial:
        pair = torch.stack([layout.values(states).flatten(1) for states in (truth, forecast)])
        yield Picture("fields.png", "Truth and forecast", caption, _variables(pair, times, layout))
        return
    pair = torch.stack([_section(states, layout) for states in (truth, forecast)])
    known = pair[0][pair[0].isfinite()]
    # A field that never comes near zero is drawn about its mean, or it would be all one colour.
    level = (
        float(known.mean())
        if known.min() > known.max() / 2 > 0 or known.max() < known.min() / 2 < 0
        else 0
    )
    limit = float((known - level).abs().max()) or 1.0
    panels = (
        torch.cat([pair - level, pair[1:] - pair[:1]]).div(limit).nan_to_num().clamp(-9, 9) * limit
    )
    title = f"Truth and forecast: {layout.name}" + (" (real part)" if layout.complex else "")
    title += f" less {level:.9g}" if level else ""
    if len(spatial) == 1:
        yield Picture(
            "fields.png", title, caption, _space_time(panels, times, limit, spatial[0].name)
        )
        return
    width, height = (axis.period or axis.size for axis in spatial[:2])
    yield Picture("fields.png", title, caption, _snapshots(panels, times, limit, height / width))
    animation = _animation(panels, times, limit, height / width)
    yield Picture("fields.gif", "The same forecast, in motion", "", None, animation)


def _section(states: Tensor, layout: Layout) -> Tensor:
    """The first field at present, cut through the middle of any axes beyond two."""
    values = layout.values(states)[..., 0] if layout.complex else layout.values(states)
    if FIELD_AXIS in layout.names:
        values = values.select(layout.dim(FIELD_AXIS) + layout.complex, 0)
    values = values[:, 0] if layout.axes[0].lag else values
    values = values.reshape(len(values), *(axis.size for axis in layout.spatial))
    while values.ndim > 3:
        values = values[..., values.shape[-1] // 2]
    return values


def _variables(pair: Tensor, times: Tensor, layout: Layout) -> Figure:
    count = min(pair.shape[2], MOST_VARIABLES)
    labels = layout.axes[0].labels if len(layout.axes) == 1 and not layout.complex else ()
    figure, axes = canvas(0.8 + 1.1 * count, count, 1, sharex=True)
    for index, panel in enumerate(axes[:, 0]):
        panel.plot(times, pair[0, :, index], color=TRUTH, label="truth")
        panel.set_ylim(
            *(np.array(panel.get_ylim()) + 0.15 * np.ptp(panel.get_ylim()) * np.array([-1, 1]))
        )
        panel.plot(times, pair[1, :, index], "--", color=MODEL, label="forecast")
        panel.set_ylabel(plain(labels[index]) if labels else f"entry {index}")
    axes[-1, 0].set_xlabel("time")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper right", ncols=2)
    return figure


def _space_time(panels: Tensor, times: Tensor, limit: float, axis: str) -> Figure:
    figure, axes = canvas(5, 3, 1, sharex=True)
    extent = (0, float(times[-1]), 0, panels.shape[2])
    for panel, values, name in zip(axes[:, 0], panels, ROWS, strict=True):
        image = panel.imshow(
            values.T,
            DIVERGING,
            vmin=-limit,
            vmax=limit,
            origin="lower",
            aspect="auto",
            extent=extent,
        )
        panel.set_ylabel(f"{name}\n{plain(axis)} (index)")
    axes[-1, 0].set_xlabel("time")
    figure.colorbar(image, ax=axes, shrink=0.7)
    return figure


def _snapshots(panels: Tensor, times: Tensor, limit: float, tallness: float) -> Figure:
    shown = torch.linspace(0, len(times) - 1, min(COLUMNS, len(times))).round().long()
    figure, axes = canvas(0.5 + 4.3 * min(tallness, 2), 3, len(shown))
    for row, name in enumerate(ROWS):
        for panel, index in zip(axes[row], shown, strict=True):
            image = panel.imshow(
                panels[row, index].T,
                DIVERGING,
                vmin=-limit,
                vmax=limit,
                origin="lower",
                interpolation="bicubic",
                extent=(0, 1, 0, tallness),
            )
            panel.set(xticks=[], yticks=[], frame_on=False)
            panel.set_title(f"t = {times[index]:.3g}" if row == 0 else "")
        axes[row, 0].set_ylabel(name)
    figure.colorbar(image, ax=axes, shrink=0.7)
    return figure


def _animation(panels: Tensor, times: Tensor, limit: float, tallness: float) -> bytes:
    """Drawn straight into palette images, some fifty times faster than through a figure."""
    size, gap, header = (PANEL, round(PANEL * min(max(tallness, 0.25), 2))), 12, 26
    levels, black, white = 64, 64, 65
    colours = colormaps[DIVERGING](np.linspace(0, 1, levels), bytes=True)[:, :3]
    palette = [*colours.flatten().tolist(), 0, 0, 0, 255, 255, 255]
    font, frames = ImageFont.load_default(15), []
    for index, time in enumerate(times):
        frame = Image.new("P", (3 * PANEL + 2 * gap, size[1] + header), white)
        frame.putpalette(palette)
        for column, name in enumerate(ROWS):
            field = Image.fromarray(
                (panels[column, index] / limit).T.flip(0).float().contiguous().numpy()
            )
            smooth = np.asarray(field.resize(size, Image.Resampling.BICUBIC))
            shades = ((smooth + 1) * levels / 2).clip(0, levels - 1).astype(np.uint8)
            left = column * (PANEL + gap)
            frame.paste(Image.frombytes("P", size, shades.tobytes()), (left, header))
            label = f"{name}, t = {time:.3g}" if column == 0 else name
            ImageDraw.Draw(frame).text((left, 3), label, black, font)
        frames.append(frame)
    buffer = BytesIO()
    frames[0].save(buffer, "GIF", save_all=True, append_images=frames[1:], duration=110, loop=0)
    return buffer.getvalue()
