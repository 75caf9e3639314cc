"""Raw windows: the default encoder beside logistic regression on each channel's statistics.

    python benchmarks/raw_signals.py DATA [--seeds N] [--encoder NAME]

DATA is emg, emg-shared, eeg, watch, motion or shapes.
Every third site is a target, and the rest are sources; seed k starts from site k, so three seeds
make each site a target once. `motion` and `shapes` are generated; `watch` needs
`pip install --no-deps seglearn`, which ships it. The baseline sees the same
scaled windows, and is given twice: on plain statistics, and with the amplitudes' logarithms.
"""

import argparse
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from common import RUNS, load, save
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fedmdmn
from fedmdmn.data import open_reader


def motion(rng):
    """An accelerometer worn a little askew: three postures differ in level alone."""
    t = np.arange(1500) / 50
    askew, vigour = np.eye(3) + 0.15 * rng.normal(size=(3, 3)), rng.uniform(0.8, 1.25)
    activities = {  # gravity, and the size and pace of the movement
        "lying": ([1, 0, 0], 0, 0),
        "sitting": ([0.5, 0, 0.87], 0, 0),
        "standing": ([0, 0, 1], 0, 0),
        "walking": ([0, 0, 1], 0.3, 1.8),
        "stairs": ([0, 0, 1], 0.3, 1.2),
        "running": ([0.2, 0, 1], 0.8, 2.7),
    }
    for name, (gravity, size, hertz) in activities.items():
        phase = 2 * np.pi * hertz * rng.uniform(0.9, 1.1) * t + rng.uniform(0, 7, (3, 1))
        moving = size * vigour * (np.sin(phase) + 0.4 * np.sin(2 * phase))
        yield name, askew @ (np.c_[gravity] + moving) + 0.05 * rng.normal(size=moving.shape)


def shapes(rng):
    """Noise whose classes differ slightly in level or in amplitude, or in how channels covary."""
    for name in ("plain", "raised", "louder", "coupled"):
        x = rng.normal(size=(3, 3000))
        x[0] += 0.25 * (name == "raised")
        x[1] *= 1 + 0.2 * (name == "louder")
        x[2] = 0.8 * x[2] + 0.6 * x[0] if name == "coupled" else x[2]
        yield name, x


BUNDLED = {
    "emg": {"kind": "myo"},
    "emg-shared": {"kind": "myo", "scaling": "shared"},
    "eeg": {"kind": "eegmat"},
}
GENERATED = {"motion": motion, "shapes": shapes}


def recordings(name):
    """Each one's site, class and samples at 50 Hz."""
    if name in GENERATED:
        for site in range(9):
            yield from ((site, *each) for each in GENERATED[name](np.random.default_rng(site)))
        return
    # Seven shoulder exercises, from a watch's accelerometer and gyroscope (Burns et al. 2018).
    file = Path(find_spec("seglearn").origin).parent / "data" / "watch_dataset.npy"
    watch = np.load(file, allow_pickle=True).item()
    for site, y, x in zip(watch["subject"], watch["y"], watch["X"], strict=True):
        yield site, watch["y_labels"][y], x.T


def data_of(name):
    if name in BUNDLED:
        return BUNDLED[name] | {"features": "raw"}
    folder = (RUNS / "raw-signals" / name).resolve()
    for number, (site, label, x) in enumerate(recordings(name)):
        (folder / f"s{site}" / label).mkdir(parents=True, exist_ok=True)
        np.savez(folder / f"s{site}" / label / f"{number}.npz", x=x, rate=50)
    return {"kind": "signals", "path": str(folder)}


def statistics(x, logarithms):
    sizes = [x.std(-1), np.abs(x).mean(-1), np.abs(np.diff(x)).mean(-1)]
    sizes = [np.log(size + 1e-6) for size in sizes] if logarithms else sizes
    return np.hstack([x.mean(-1), x.min(-1), x.max(-1), *sizes])


def baselines(reader, rows, targets):
    sources = [site for site in rows if site not in targets]
    inputs, _ = reader.agree({s: reader.summarise(s, r) for s, r in rows.items()}, sources)
    x = {s: reader.transform(s, r, inputs).take(np.arange(len(r))).numpy() for s, r in rows.items()}
    for name, logarithms in (("statistics", False), ("log statistics", True)):
        z = {site: statistics(x[site], logarithms) for site in rows}
        model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
        model.fit(np.vstack([z[s] for s in sources]), np.hstack([rows[s].labels for s in sources]))
        yield name, {target: model.score(z[target], rows[target].labels) for target in targets}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", choices=(*BUNDLED, "watch", *GENERATED))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--encoder")
    args = parser.parse_args()
    data, found = data_of(args.data), {}
    reader = open_reader(data)
    rows = {site: reader.read(site) for site in reader.site_names()}
    for seed in range(args.seeds):
        targets, began = list(rows)[seed % 3 :: 3], time.process_time()
        scenario = {"data": data, "targets": targets, "method": "mdmn", "seed": seed}
        scenario["model"] = {"encoder": args.encoder}
        out = RUNS / "raw-signals" / f"run-{time.time_ns()}"
        result = fedmdmn.run(scenario, out, engine="local", report=False)
        print(f"seed {seed}: {time.process_time() - began:.0f} CPU seconds")
        ours = {target: result["targets"][target]["accuracy"] for target in targets}
        for name, scores in [(args.encoder or "default", ours), *baselines(reader, rows, targets)]:
            found.setdefault(name, []).append({t: round(s, 4) for t, s in scores.items()})
    save("raw-signals", args.data, load("raw-signals").get(args.data, {}) | found)
    for name, seeds in found.items():
        means = [100 * np.mean(list(scores.values())) for scores in seeds]
        worst = 100 * min(min(scores.values()) for scores in seeds)
        print(f"{name}: {np.mean(means):.1f} ± {np.std(means):.1f}, worst target {worst:.1f}")


if __name__ == "__main__":
    main()
