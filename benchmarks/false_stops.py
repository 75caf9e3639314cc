"""Count the stops on data that has nothing wrong with it.

    python benchmarks/false_stops.py [real] [others] [generated]

Each data set is checked with each of its sites as the target. Then 200 generated tables are
checked, whose seeds had no say in any rule. The data folders must be under $FEDMDMN_DATA.
"""

import sys

from clean_tables import clean_table
from common import save
from fits import resolved, table

import fedmdmn
from fedmdmn.clients import describing, site_data
from fedmdmn.clients.row_cache import RowCache
from fedmdmn.errors import UserError
from fedmdmn.runs.resolve import resolve
from fedmdmn.server.attendance import enrol_those_present

REAL = {
    "heart": {"data": {"kind": "heart"}},
    "hospitals": {"data": {"kind": "hospitals"}},
    "parkinsons": {"data": {"kind": "parkinsons"}},
    "stroke": {"data": {"kind": "stroke"}},
    "stroke, death": {"data": {"kind": "stroke", "outcome": "dead"}},
    "stroke, survival": {"data": {"kind": "stroke", "task": "survival"}},
    "stroke, by hospital": {"data": {"kind": "stroke", "site": "hospital", "min_rows": 80}},
    "gusto": table("gusto/gusto.csv", "regl", "day30"),
    "landmine": table("landmine/landmine.csv", "field", "mine"),
    "schools": table("schools/exam.csv", "school", "normexam", task="regression"),
    "breast_survival": table(
        "breast_survival/breast.csv", "site", "event", task="survival", time="time"
    ),
}
OTHERS = (
    "digits",
    "digits-real",
    "rotated",
    "mnist-m",
    "amazon",
    "eeg",
    "emg",
    "pacs",
    "reviews",
    "spoken_digits",
)
"""The data sets that are no tables, as the other benchmarks have them."""


def stops_by_target(scenario, sites):
    """What `check` would stop for, with each site as the target. Each is read once."""
    cache = RowCache()
    reader = cache.reader(scenario)
    reader.thorough = False
    rows = {s: site_data.read(reader, scenario, s, cache.rows(scenario, s)) for s in sites}

    def described(site, targets):
        roles = scenario.model_copy(update={"targets": targets})
        return describing.described(reader, roles, site, rows[site])

    sources = {site: described(site, ()) for site in sites}
    for target in sites:
        roles = scenario.model_copy(update={"targets": (target,), "method": "fedavg"})
        sums = sources | {target: described(target, (target,))}
        found = enrol_those_present(None, roles, sums)
        yield target, [stop.entry for stop in found.stops]


def real():
    for name, keys in REAL.items():
        first = resolve(
            keys | {"targets": [fedmdmn.data.open_reader(keys["data"]).site_names()[0]]}
        )
        stops = dict(stops_by_target(first.scenario, first.sites))
        record(name, targets=len(stops), stopped={t: s for t, s in stops.items() if s})


def others():
    for name in OTHERS:
        found = resolved(name)
        stops = dict(stops_by_target(found.scenario, found.sites))
        record(name, targets=len(stops), stopped={t: s for t, s in stops.items() if s})


def generated(seeds=range(3000, 3200)):
    stopped = {}
    for seed in seeds:
        frame, keys = clean_table(seed)
        try:
            fedmdmn.check({"data": {"kind": "table", **keys}, "targets": ["s0"]}, data=frame)
        except UserError as error:
            stopped[seed] = str(error).splitlines()[0]
    record("generated", tables=len(seeds), stopped=stopped)


def record(key, **entry):
    print(key, entry, flush=True)
    save("false_stops", key, entry)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("real", "others", "generated"):
        {"real": real, "others": others, "generated": generated}[part]()
