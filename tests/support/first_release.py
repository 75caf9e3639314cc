"""What the first release (commit b418611, format 1) is held to, and how its fixtures were made.

Running this file with that commit installed writes them again. Never do so with a later one: add
a folder for the next format instead.
"""

import shutil
import tempfile
from pathlib import Path

import torch
from federations import crash_after, run, scenario, write_sites
from safetensors.torch import load_file, save_file

import fedmdmn

STORED = Path(__file__).parents[1] / "release" / "stored" / "format1"
METHODS = (
    *("mdmn", "mdmn-plus", "mdmn-pooled", "fedavg", "dann", "mdan", "dan", "adda"),
    *("sa", "tca", "itl", "fada", "fact", "kd3a", "oracle"),
)
ABSENT = {"fraction": 0.7, "dropout": 0.2, "stragglers": 0.5}
NORMED = {"width": 8, "batch_norm": True}
CASES = {method: ({}, {"method": method}) for method in METHODS} | {
    "mdmn, regression": ({"task": "regression"}, {}),
    "mdmn, absences": ({}, {"participation": ABSENT}),
    "mdmn, no matching": ({}, {"options": {"mdmn": {"rho": 0}}, "model": NORMED}),
    "mdmn, many sites": ({"rows": {f"s{i}": 12 for i in range(41)} | {"t": 12}}, {"rounds": 2}),
    "mdmn, two targets": ({}, {"targets": ["t", "c"], "model": NORMED}),
    "mdmn-plus, counts": ({"modality": "counts"}, {"method": "mdmn-plus"}),
    "mdmn-plus, images": ({"modality": "image"}, {"method": "mdmn-plus", "model": {"width": 2}}),
    "mdmn-plus, focused": (
        {},
        {"method": "mdmn-plus", "participation": ABSENT, "options": {"mdmn-plus": {"focus": 0.5}}},
    ),
    "fedavg, proximal and local norm": (
        {},
        {"method": "fedavg", "model": NORMED, "participation": ABSENT}
        | {"options": {"fedavg": {"proximal": 0.5, "local_norm": True}}},
    ),
}
"""By name: how the sites are written, and the scenario's keys."""

HOSPITALS = {
    "data": {"kind": "hospitals", "sites": 3, "rows": 60},
    "targets": ["h01"],
    "device": "cpu",
    "rounds": 4,
    "model": {"width": 4},
    "train": {"local_steps": 2, "batch_size": 8},
}
HALF_FINISHED = ("mdmn-plus", "fada")


def weights_in(folder):
    tensors = load_file(Path(folder, "model.safetensors"))
    return torch.cat([tensors[name].flatten() for name in sorted(tensors)])


def trained(case, folder):
    writing, keys = CASES[case]
    data = write_sites(folder / "sites", **{"rows": {"a": 40, "b": 30, "c": 36, "t": 30}} | writing)
    allow = {"itl": ["row-features"], "mdmn-pooled": ["pooled-rows"]}.get(case, [])
    keys = keys | {"privacy": {"min_count": 1}}  # the release had no gate
    keys = scenario(data, **{"rounds": 6, "allow": allow} | keys)
    vectors = {"model.view": "plain", "train.learning_rate": 0.05, "train.weight_decay": 3e-3}
    run(keys, folder / "run", overrides={} if "modality" in writing else vectors)
    return weights_in(folder / "run")


def remake(scratch):
    models = {case: trained(case, scratch / case) for case in CASES}
    for method in HALF_FINISHED:
        keys, out = HOSPITALS | {"method": method}, STORED / f"half-finished-{method}"
        models[out.name] = weights_in(run(keys, scratch / out.name)["folder"])
        shutil.rmtree(out, ignore_errors=True)
        crash_after(3, keys, out)
        (out / "checkpoint.previous.safetensors").unlink()
    save_file(models, STORED / "models.safetensors")
    for kind, verb in (("comparison", fedmdmn.compare), ("study", fedmdmn.study)):
        shutil.rmtree(STORED / kind, ignore_errors=True)
        verb(HOSPITALS, STORED / kind, seeds=1, engine="local", report=False)
        for file in (STORED / kind).glob("runs/*/checkpoint.safetensors"):
            file.unlink()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        remake(Path(scratch).resolve())
