"""Error against fitting time for symred and five other libraries, as docs/comparison.md shows it.

Each test fits one contender to one system, and keeps its rows in runs/comparison, so that `-k` can
pick some. The last one draws the figure and writes the table from all the rows that are there.
"""

import importlib
import json
from operator import itemgetter
from pathlib import Path

import pytest
import torch
from threadpoolctl import threadpool_limits

from .results import UNJUDGED, draw, tabulate, tabulate_ratios
from .systems import ASTRAY, SYSTEMS

pytestmark = [pytest.mark.benchmark, pytest.mark.filterwarnings("ignore")]
RESULTS = Path(__file__).parents[3] / "runs" / "comparison"
FIELDS = ["ks22", "ks44", "kolmogorov2", "kolmogorov4"]
CONTENDERS = [
    ("pysindy", "entries", SYSTEMS),
    ("opinf", "entries", SYSTEMS),
    ("PyDMD", "entries", SYSTEMS),
    ("reservoirpy", "entries", SYSTEMS),
    ("neuraloperator", "entries", FIELDS),
    ("symred", "equations", SYSTEMS),
    ("symred", "regressions", SYSTEMS),
    ("symred", "unjudged", SYSTEMS),
    ("symred", "networks", ["ks22", "ks44", "kolmogorov2"]),
]
"""Each library, the function of its module that yields models, and the systems that they suit."""
AS_FAST = 1.5
"""Times within this factor count as equal, so that their scatter picks no model."""
RUNS = [
    pytest.param(system, library, route, marks=[pytest.mark.shared] * (system == "wake"))
    for system in SYSTEMS
    for library, route, suited in CONTENDERS
    if system in suited
]


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    with threadpool_limits(1):
        yield
    torch.set_num_threads(threads)


@pytest.mark.parametrize(("system", "library", "route"), RUNS)
def test_a_contender(system, library, route, request):
    pytest.importorskip({"neuraloperator": "neuralop"}.get(library, library.lower()))
    entries = getattr(importlib.import_module(f".with_{library.lower()}", __package__), route)
    make = SYSTEMS[system][1]
    case, rows = make(request.getfixturevalue("shared")) if system == "wake" else make(), []

    library = UNJUDGED if route == "unjudged" else library
    rank = itemgetter("validation", "seconds")

    def is_beaten(row):
        """On the validation data, by a model that is as fast. symred's routes are all shown."""
        rivals = (other for other in rows if other["seconds"] <= AS_FAST * row["seconds"])
        return library != "symred" and any(rank(rival) < rank(row) for rival in rivals)

    for entry in entries(case):
        row = {"system": system, "library": library, **vars(entry)}
        row["validation"] = case.validation_error(row.pop("forecast"))
        if not is_beaten(row):
            rows.append(row | {"error": case.test_error(entry.forecast)})
    rows = [row for row in rows if not is_beaten(row)]

    print("", *rows, sep="\n")
    RESULTS.mkdir(parents=True, exist_ok=True)
    (RESULTS / f"{system}-{library}-{route}.json").write_text(json.dumps(rows, indent=1))
    assert min(row["error"] for row in rows) < ASTRAY
    if route == "equations":  # No short equation holds exactly for the wake.
        assert rows[0]["error"] < (0.02 if system == "wake" else 1e-3) or rows[0]["remark"]


def test_the_figure_and_the_table():
    rows = [row for path in sorted(RESULTS.glob("*.json")) for row in json.loads(path.read_text())]
    if not rows:
        pytest.skip("No contender has run.")
    draw(rows).savefig(RESULTS / "comparison.png", dpi=130)
    table = f"{tabulate(rows)}\n{tabulate_ratios(rows)}"
    (RESULTS / "table.md").write_text(table, encoding="utf-8")
    print(f"\n{table}")
    assert all(SYSTEMS[row["system"]][0] in table for row in rows)
