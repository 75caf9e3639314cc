"""EEG of 36 subjects at rest and during mental arithmetic (Zyma et al. 2019; PhysioNet)."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator

from fedmdmn.data.archive import open_npz
from fedmdmn.data.fetch import PublicSpec, Remote, fetch
from fedmdmn.data.reader import Scaling
from fedmdmn.data.signals.channels import Channel
from fedmdmn.data.signals.edf import read_edf
from fedmdmn.data.signals.recordings import assemble
from fedmdmn.data.signals.spec import Kind, Rate, WindowSpec
from fedmdmn.data.signals.window_reader import WindowedReader
from fedmdmn.data.signals.windows import Take
from fedmdmn.errors import UserError

URL = "https://physionet.org/content/eegmat/1.0.0/"
REMOTE = Remote("eegmat", "Subject00_1.edf", URL, None, also=("eegmat_125hz.npz",))
SITES = [f"subject{number:02}" for number in range(36)]
CLASSES = ("rest", "arithmetic")
CHANNELS = "Fp1 Fp2 F3 F4 F7 F8 T3 T4 C3 C4 T5 T6 P3 P4 O1 O2 Fz Cz Pz"
SECONDS = 60
"""Kept from each recording: rest is recorded for longer, and arithmetic ends in padding."""


class EegmatSpec(WindowSpec, PublicSpec):
    rate: Rate | None = 125.0
    features: Kind = "band-power"
    scaling: Scaling = "site"

    @model_validator(mode="before")
    @classmethod
    def _filter_unless_bands_leave_out_the_mains(cls, raw: Any) -> Any:
        if isinstance(raw, dict) and raw.get("features", "band-power") != "band-power":
            return {"filter": (1, 40)} | raw
        return raw

    @model_validator(mode="after")
    def _mains_is_left_out(self) -> Self:
        if self.features == "band-power":
            key, top = "bands", max(high for _, high in self.bands)
        else:
            key, top = "filter", self.filter[1] or np.inf
        if top > 45:
            raise ValueError(
                f"{key} must end at 45 Hz or below: mains hum at 50 Hz gives the class away."
            )
        return self


class EegmatReader(WindowedReader[EegmatSpec]):
    Spec = EegmatSpec

    def site_names(self) -> list[str]:
        fetch(REMOTE, self.spec.path)
        return list(SITES)

    def takes(self, site: str) -> Iterator[Take]:
        subject = SITES.index(site)
        for label, class_name in enumerate(CLASSES):
            name = f"Subject{subject:02}_{label + 1}"
            if self._file.suffix == ".npz":
                where, samples = f"{self._file}: {name}", self._packed[subject, label] / 10
                named = zip(CHANNELS.split(), samples, strict=True)
                channels = [Channel(channel, 125.0, row) for channel, row in named]
            else:
                file = fetch(Remote("eegmat", f"{name}.edf", URL, None), self._file.parent)
                where, channels = str(file), read_edf(file).stretches[0][1]
            channels = [replace(c, samples=c.samples[: int(SECONDS * c.rate)]) for c in channels]
            wanted = self.spec.channels or CHANNELS.split()
            yield Take(name, [assemble(where, channels, wanted, self.spec.rate)], class_name)

    @cached_property
    def _file(self) -> Path:
        return fetch(REMOTE, self.spec.path)

    @cached_property
    def _packed(self) -> NDArray[np.int16]:
        """The npz copy's samples, in 0.1 µV at 125 Hz: (subject, class, channel, time)."""
        mend = f"Replace it, or use the EDF files from {URL}."
        arrays = open_npz(self._file, ["x", "subject", "label"], mend=mend)
        try:
            order = np.lexsort((arrays["label"], arrays["subject"]))
            return arrays["x"][order].reshape(len(SITES), 2, 19, SECONDS * 125)
        except (ValueError, IndexError) as error:
            raise UserError(f"{self._file}: is damaged. {mend}") from error
