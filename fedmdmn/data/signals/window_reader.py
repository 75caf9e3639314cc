"""What all readers of recordings share: each window is a row."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from fedmdmn.data.features import Dense, Features
from fedmdmn.data.reader import (
    Input,
    Inputs,
    Reader,
    Rows,
    Summary,
)
from fedmdmn.data.signals.channels import mixed_units, must_match
from fedmdmn.data.signals.cutting import Windows
from fedmdmn.data.signals.folders import by_site, visible
from fedmdmn.data.signals.recordings import open_recording
from fedmdmn.data.signals.spans import read_spans, spans_file
from fedmdmn.data.signals.spec import RHYTHMS, WindowSpec
from fedmdmn.data.signals.windows import Cut, Take, rows_of
from fedmdmn.errors import Notice, UserError, listing
from fedmdmn.moments import mean_and_scale

Spec = TypeVar("Spec", bound=WindowSpec)


class WindowedReader(Reader[Spec]):
    """A reader whose subclass says which recordings a site has."""

    @abstractmethod
    def takes(self, site: str) -> Iterable[Take]:
        """A site's recordings, with the scenario's channels and rate."""

    def read(self, site: str) -> Rows:
        return rows_of(self.takes(site), self.spec)

    def read_new(self, path: Path, inputs: Inputs) -> list[tuple[str | None, Rows]]:
        known = inputs.preprocessing

        def take(file: Path) -> Take:
            name = file.name if file == path else file.relative_to(path).as_posix()
            stretches = open_recording(file, known["channels"], known["rate"], self.spec.rate)
            if not self.reads_new_labels:
                return Take(name, stretches)
            if file.parent.name.strip().casefold() in classes:
                return Take(name, stretches, file.parent.name.strip())
            table = spans_file(file, visible(file.parent))
            return Take(name, stretches, read_spans(table, stretches[-1].end) if table else "")

        if not path.exists():
            raise UserError(f"{path}: no such file or folder.")
        sites = {site.casefold(): site for site in known["sites"]}
        classes = set(known["classes"]) - set(sites)
        found = by_site(path, sites, classes)
        return [(site, rows_of(map(take, files), self.spec)) for site, files in found.items()]

    def summarise(self, site: str, rows: Rows) -> Summary:
        cut: Cut = rows.x
        if isinstance(cut.windows, Windows):
            flat = (np.ptp(cut.windows.samples, axis=1) == 0) * len(rows)
        else:
            flat = np.isnan(cut.windows).any(axis=2).sum(axis=0)
        missing = {name: int(n) for name, n in zip(cut.channels, flat, strict=True) if n}
        dead = [name for name, count in missing.items() if count == len(rows)]
        notices = [Notice(site, "not-read", f"left out: {text}.") for text in sorted(cut.remarks)]
        if dead:
            notices.append(Notice(site, "flat-channel", f"no signal in channels {listing(dead)}."))
        classes = set() if rows.labels is None else set(rows.labels.tolist()) - {""}
        sums = {
            "channels": list(cut.channels),
            "rate": cut.rate,
            "units": [list(pair) for pair in sorted(cut.units)],
            "classes": sorted({name.casefold() for name in classes}),
            "moments": cut.moments(),
        }
        return Summary(sums, missing, notices)

    def agree(
        self, summaries: Mapping[str, Summary], sources: Sequence[str]
    ) -> tuple[Inputs, list[Notice]]:
        sums = {site: summary.sums for site, summary in summaries.items()}
        layouts = {site: (f"site {site}", s["channels"], s["rate"]) for site, s in sums.items()}
        for layout in layouts.values():
            must_match(layouts[sources[0]], layout)
        _, channels, rate = layouts[sources[0]]

        def scaling(sites: Iterable[str]) -> list[list[float]]:
            return [v.tolist() for v in mean_and_scale(sums[site]["moments"] for site in sites)]

        shared = scaling(sources)
        preprocessing = {
            "channels": channels,
            "rate": rate,
            "classes": sorted({name for site in sources for name in sums[site]["classes"]}),
            "shared": shared,
            "sites": {s: scaling([s]) if self.spec.scaling == "site" else None for s in sums},
        }
        raw = self.spec.features == "raw"
        inputs = Inputs(
            modality="signal" if raw else "vector",
            shape=(len(channels), self.spec.length(rate)) if raw else (len(shared[0]),),
            preprocessing=preprocessing,
        )
        return inputs, mixed_units({site: sums[site]["units"] for site in sums})

    def transform(self, site: str | None, rows: Rows, inputs: Inputs) -> Features:
        cut: Cut = rows.x
        if self.spec.scaling == "shared":
            mean, scale = inputs.preprocessing["shared"]
        else:
            stored = inputs.preprocessing["sites"].get(site)
            mean, scale = stored or mean_and_scale([cut.moments()])
        scaled = cut.columns() - np.asarray(mean, dtype=cut.columns().dtype)
        scaled /= scale
        scaled = np.nan_to_num(scaled, copy=False).astype(np.float32, copy=False)
        if isinstance(cut.windows, Windows):
            return replace(cut.windows, samples=np.ascontiguousarray(scaled.T))
        return Dense(scaled)

    def scaled_for(self, site: str, rows: Rows, inputs: Inputs) -> Inputs:
        known = inputs.preprocessing
        own = known["sites"].get(site) or [v.tolist() for v in mean_and_scale([rows.x.moments()])]
        scalings = {"shared": own, "sites": {site: own}}
        return inputs.model_copy(update={"preprocessing": known | scalings})

    def explain(self, inputs: Inputs, site: str | None) -> list[Input]:
        known = inputs.preprocessing
        if self.spec.features == "band-power":
            parts = [f" {RHYTHMS.get(b, f'{b[0]:g}-{b[1]:g} Hz')}" for b in self.spec.bands]
        else:
            parts = [" amplitude", " step"] if self.spec.features == "amplitude" else [""]
        names = [channel + part for channel in known["channels"] for part in parts]
        means, scales = known["sites"].get(site) or known["shared"]
        return [Input(n, None, m, s) for n, m, s in zip(names, means, scales, strict=True)]
