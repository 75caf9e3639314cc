"""Measure the time and memory that loading a generated table takes, and a tenth of it.

    python benchmarks/large_table.py [--rows 1000000] [--whole-run]

Loading's memory is the rise of the peak resident size. A whole run's is the proportional set size
(Linux), summed over `fedmdmn run` and all its processes.
"""

import argparse
import json
import os
import platform
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv
from whole_run import measured_run

SITES, NUMBERS, CATEGORIES, CODES = 10, 42, 5, 3_000
"""With the site, the label and a column of so many codes, 50 columns."""
DATA = {"kind": "table", "site": "site", "label": "outcome", "categories": ["code"]}
RESULT = Path(__file__).parent / "results" / "large_table.json"


def write_table(path: Path, rows: int) -> None:
    random = np.random.default_rng(0)
    with path.open("wb") as file:
        for start in range(0, rows, 50_000):
            count = min(50_000, rows - start)
            site = random.integers(SITES, size=count)
            x = (random.normal(size=(NUMBERS, count)) + 0.1 * site).round(4)
            columns = {"site": np.char.add("s", site.astype(str))}
            for i in range(NUMBERS):
                columns[f"x{i}"] = pa.array(x[i], mask=random.random(count) < 0.02)
            for i in range(CATEGORIES):
                columns[f"c{i}"] = random.choice(["north", "south", "east", "west"], count)
            columns["code"] = np.char.add("c", random.integers(CODES, size=count).astype(str))
            columns["outcome"] = np.where(x[0] - x[1] + random.normal(size=count) > 0, "yes", "no")
            options = csv.WriteOptions(include_header=start == 0, quoting_style="none")
            csv.write_csv(pa.table(columns), file, options)


def loading(path: Path) -> dict[str, float]:
    """From the file to every site's model inputs, in one process."""
    from fedmdmn.data import open_reader

    reader = open_reader(DATA | {"path": path})
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    wall, cpu = time.perf_counter(), time.process_time()
    rows = {site: reader.read(site) for site in reader.site_names()}
    inputs, _ = reader.agree({s: reader.summarise(s, r) for s, r in rows.items()}, list(rows)[1:])
    features = [reader.transform(site, rows[site], inputs) for site in rows]
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    megabytes = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1000
    figures = {
        "wall": wall,
        "cpu": cpu,
        "megabytes": megabytes,
        "inputs": features[0].matrix.shape[1],
    }
    return {name: round(figure, 2) for name, figure in figures.items()}


def whole_run(path: Path) -> dict[str, float]:
    scenario = path.with_suffix(".yaml")
    scenario.write_text(
        json.dumps(
            {
                "data": DATA | {"path": path.name},
                "targets": ["s0"],
                "method": "mdmn",
                "engine": {"workers": 2},
            }
        )
    )
    return measured_run(scenario, path.parent / "run")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--whole-run", action="store_true")
    options = parser.parse_args()
    rows = options.rows
    load = {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        for size in (rows // 10, rows):
            write_table(path, size)
            with ProcessPoolExecutor(1) as fresh:
                load[size] = fresh.submit(loading, path).result()
        result = {
            "machine": f"{platform.machine()}, {len(os.sched_getaffinity(0))} cores",
            "rows": rows,
            "columns": NUMBERS + CATEGORIES + 3,
            "file_mb": round(path.stat().st_size / 1e6),
            "loading": load,
            "ratios": {
                key: round(load[rows][key] / load[rows // 10][key], 1)
                for key in ("cpu", "megabytes")
            },
            "run": whole_run(path) if options.whole_run else None,
        }
    RESULT.parent.mkdir(exist_ok=True)
    RESULT.write_text(json.dumps(result, indent=2) + "\n")
    print(RESULT.read_text())


if __name__ == "__main__":
    main()
