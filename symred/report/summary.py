"""The metrics in words, for the terminal and the head of the report."""

from collections.abc import Iterator, Mapping
from typing import Any


def summary_rows(metrics: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """The table of scores, as a label and a text for each row."""
    dimension = str(metrics["dimension"])
    if estimate := metrics["dimension_estimate"]:
        low, high = estimate["low"], estimate["high"]
        found = str(low) if low == high else f"{low} to {high}"
        kinds = {"estimate": f"estimated: {found}", "bound": f"only a bound: {high}"}
        vague = f"no cliff: {'about ' * (low == high)}{found}"
        dimension += f" ({kinds.get(metrics['verdict']['dimension'], vague)})"
    yield "Dimension", dimension

    if metrics["noise"]:
        yield "Noise in the data", f"{number(100 * metrics['noise'])}% of its root mean square"

    if equations := metrics["equations"]:
        yield from _equation_rows(equations)

    mse, relative = metrics["reconstruction"]["mse"], metrics["reconstruction"]["relative"]
    yield "Reconstruction MSE", f"{number(mse)} ({number(relative)} of the variance)"

    if benefit := metrics["symmetry_benefit"]:
        ratios = "POD error × {pod_error:.2g}, error of the nearest snapshot × {nearest_error:.2g}"
        yield "Compression by the chart", ratios.format(**benefit)

    labels = {"aligned": "Tracking error", "baseline": "  baseline"}
    for name, curve in metrics["tracking"].items():
        if name != "unaligned" or metrics["phase_msd"]:
            values = "   ".join(f"e({time}) = {number(e)}" for time, e in curve.items())
            yield labels.get(name, f"  {name}"), values

    for scores in metrics.get("by_parameters", ()):
        where = ", ".join(f"{name} = {value:.6g}" for name, value in scores["parameters"].items())
        values = "   ".join(f"e({time}) = {number(e)}" for time, e in scores["tracking"].items())
        yield f"  at {where}", f"{values}   ({scores['place']})"

    for names, distance in metrics["distributions"].items():
        values = f"{number(distance['model'])} (two true samples: {number(distance['truth'])})"
        yield "Distribution distance", f"{values} for {names}"

    if msd := metrics["phase_msd"]:
        pairs = (f"{number(v)} / {number(msd['truth'][t])} at {t}" for t, v in msd["model"].items())
        yield "Phase MSD, model / truth", "   ".join(pairs)

    for name, spectrum in metrics["lyapunov"].items():
        first, *rest = (
            f"{value:.3g}" if abs(value) > 1 else f"{value:z.3f}" for value in spectrum["exponents"]
        )
        values = ", ".join([f"{first} ± {spectrum['errors'][0]:.1g}", *rest])
        yield f"Lyapunov exponents, {name}", values

    kinds = {
        "finite": "finite group",
        "interpolated": "interpolated mirrors",
        "continuous": "continuous symmetries",
    }
    for kind, found in metrics["equivariance"].items():
        yield (
            "Equivariance of the model",
            f"error {number(found['error'])} at t = {found['time']:g} ({kinds[kind]})",
        )

    if agreement := metrics["classifier_agreement"]:
        shares = {
            key: "n/a" if share is None else f"{share:.1%}" for key, share in agreement.items()
        }
        yield "Classifier agreement", f"{shares['all']} of steps, {shares['exits']} of chart exits"

    yield (
        "Long forecasts",
        "{count} to t = {duration:g}: {out_of_range} out of range, {diverged} diverged, "
        "{frozen} frozen".format(**metrics["forecasts"]),
    )
    times = (
        f"{stage} {seconds:.0f}" for stage, seconds in metrics["seconds"].items() if seconds >= 0.5
    )
    yield "Seconds", ", ".join(times) or "under one"


def _equation_rows(equations: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    if equations["trusted"]:
        yield "Equations", "\n".join(equations["latent"])
        if equations["true_coordinates"]:
            yield "  in true coordinates", "\n".join(equations["true_coordinates"])
        for rival in equations["rivals"]:
            yield "  a rival that fits as well", "\n".join(rival)
        if equations["conserved"]:
            yield "  conserved", ", ".join(equations["conserved"])
        errors = (
            f"{side}: " + ", ".join(f"{term} ± {error:.2g}" for term, error in terms.items())
            for side, terms in equations["standard_errors"].items()
        )
        if text := "\n".join(errors):
            yield "  standard errors", text
        chances = (
            f"{side}: " + ", ".join(f"{term} {p:.0%}" for term, p in terms.items())
            for side, terms in equations["inclusion"].items()
            if terms
        )
        if text := "\n".join(chances):
            yield "  inclusion probability", text
    else:
        best = f"{equations['terms']} terms and miss {number(equations['residual'])}"
        yield "Equations", f"No sparse model fits. The best have {best} of the derivatives."
    for split, errors in equations["errors"].items():
        values = (f"{name.replace('_', ' ')} {number(error)}" for name, error in errors.items())
        yield f"  errors, {split}", "   ".join(values)


def number(value: float | None) -> str:
    """A score to three digits, or to two if it needs an exponent."""
    if value is None:
        return "n/a"
    return f"{value:.3g}" if value == 0 or 1e-3 <= abs(value) < 1e4 else f"{value:.1e}"


def without_empty_columns(rows: list[list[str]]) -> list[list[str]]:
    """A table of a header and rows, less each column that has only its header."""
    columns = [column for column in zip(*rows, strict=True) if any(column[1:]) or len(rows) == 1]
    return [list(row) for row in zip(*columns, strict=True)]
