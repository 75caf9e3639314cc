"""One look at the data before many runs: which sites have labels, and a stamp of the content."""

import json
from dataclasses import dataclass, replace
from hashlib import sha256
from math import prod
from pathlib import Path

import numpy as np

from fedmdmn.clients import site_data
from fedmdmn.clients.describing import open_to_training, sits_out
from fedmdmn.data import open_reader
from fedmdmn.data.class_codes import in_one_book, named_codes
from fedmdmn.data.labels import count_labels, is_labelled, without_rare
from fedmdmn.data.partition import own_split
from fedmdmn.data.reader import Inputs
from fedmdmn.engines.simulation import one_thread
from fedmdmn.runs.resolve import Resolved
from fedmdmn.tasks import TaskName, task_class
from fedmdmn.tasks.task import Labels

_CHUNK_VALUES = 2**22


@dataclass(frozen=True)
class Inventory:
    stamp: str
    """Changes when any row does. Copying or touching a file leaves it as it is."""
    task: TaskName
    labels: Labels
    """As all the labelled sites together would settle them. They say which scores there are."""
    inputs: Inputs
    training: dict[str, int]
    """Each site's rows that are open to training."""
    scorable: list[str]
    """The sites with enough labelled patients among the rows that would be scored."""
    teachers: list[str]
    """The sites with a label on every row, as a source needs."""
    sitting_out: list[str]
    """The sites with too few patients for the role that the scenario gives them."""
    with_tests: list[str]
    generated: list[str]


def take_inventory(resolved: Resolved) -> Inventory:
    """Read and preprocess every site once.

    The stamp is of rows, not of files: only a reader knows which files it opens, and a folder of
    data may hold much else, even the runs themselves.
    """
    scenario = resolved.scenario.model_copy(update={"harm": ()})
    reader = open_reader(scenario.data)
    reader.pretrained, task = scenario.model.pretrained, reader.spec.task
    sites = {site: site_data.read(reader, scenario, site) for site in resolved.sites}
    labelled = {site: is_labelled(rows, task) for site, rows in sites.items()}
    taught = {s: without_rare(rows, task, open_to_training(rows)) for s, rows in sites.items()}
    common = {site: is_labelled(rows, task) for site, rows in taught.items()}
    splits = {site: own_split(rows) for site, rows in sites.items()}
    bare = {site: replace(rows, labels=None) for site, rows in sites.items()}
    summaries = {site: reader.summarise(site, rows) for site, rows in bare.items()}
    inputs, _ = reader.agree(summaries, [site for site in sites if site not in scenario.targets])

    counts = {
        site: task_class(task).count(rows.labels[common[site]], rows.where)
        for site, rows in taught.items()
        if rows.labels is not None and common[site].any()
    } or {s: count_labels(s, rows, task) for s, rows in sites.items() if s not in scenario.targets}
    counts, _ = in_one_book(counts, {s: named_codes(sites[s], own) for s, own in counts.items()})
    labels, _ = task_class(task).agree(counts, vectors=False)

    digest = sha256(inputs.model_dump_json().encode())
    step = max(1, _CHUNK_VALUES // prod(inputs.shape))
    with one_thread():
        for site, rows in sites.items():
            digest.update(json.dumps([site, summaries[site].sums], sort_keys=True).encode())
            for column in (rows.ids, rows.labels, rows.held_out, rows.recording, rows.group):
                digest.update(repr(None if column is None else column.tolist()).encode())
            features = reader.transform(site, bare[site], inputs)
            for start in range(0, len(rows), step):
                chunk = features.take(np.arange(start, min(start + step, len(rows))))
                digest.update(chunk.numpy().tobytes())
    if reader.pretrained and Path(reader.pretrained).is_dir():
        for file in sorted(Path(reader.pretrained).glob("*")):
            digest.update(repr((file.name, file.stat().st_size, file.stat().st_mtime_ns)).encode())

    scored = {site: tests if len(tests) else training for site, (training, tests) in splits.items()}

    def enough(site: str) -> bool:
        patients = sites[site].patients.of(scored[site])
        return patients.count(labelled[site][scored[site]]) >= patients.least

    return Inventory(
        stamp=digest.hexdigest(),
        task=task,
        labels=labels,
        inputs=inputs,
        training={site: len(training) for site, (training, _) in splits.items()},
        scorable=[site for site in sites if enough(site)],
        teachers=[site for site in sites if labelled[site].all() and common[site].any()],
        sitting_out=[s for s, rows in sites.items() if sits_out(rows, task, s in scenario.targets)],
        with_tests=[site for site, (_, tests) in splits.items() if len(tests)],
        generated=[site for site in reader.generated() if site in sites],
    )
