"""Forearm EMG of 18 subjects making seven gestures (Côté-Allard et al. 2017, 2019)."""

import lzma
import tarfile
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np

from fedmdmn.data.archive import Arrays
from fedmdmn.data.fetch import PublicSpec, Remote, fetch
from fedmdmn.data.memo import memo
from fedmdmn.data.reader import Scaling
from fedmdmn.data.signals.channels import Channel
from fedmdmn.data.signals.recordings import assemble
from fedmdmn.data.signals.spec import Kind, Rate, Seconds, WindowSpec
from fedmdmn.data.signals.window_reader import WindowedReader
from fedmdmn.data.signals.windows import Take
from fedmdmn.errors import UserError

URL = "https://github.com/UlysseCoteAllard/MyoArmbandDataset"
# PreTrainingDataset is left out: three of its subjects are copies of one of these.
SET = "EvaluationDataset"
COPIES = ("myo_armband.tar.xz", f"MyoArmbandDataset/{SET}", f"MyoArmbandDataset-master/{SET}")
REMOTE = Remote("myo_emg", SET, URL, None, also=COPIES)
SITES = ["female0", "female1", *(f"male{number}" for number in range(16))]
GESTURES = (
    "neutral",
    "radial-deviation",
    "wrist-flexion",
    "ulnar-deviation",
    "wrist-extension",
    "hand-close",
    "hand-open",
)
RATE, CHANNELS, RECORDINGS = 200.0, 8, 28


class MyoSpec(WindowSpec, PublicSpec):
    rate: Rate | None = RATE
    window: Seconds = 52 / RATE
    features: Kind = "amplitude"
    scaling: Scaling = "site"


class MyoReader(WindowedReader[MyoSpec]):
    Spec = MyoSpec

    def site_names(self) -> list[str]:
        fetch(REMOTE, self.spec.path)
        return list(SITES)

    def takes(self, site: str) -> Iterator[Take]:
        for number in range(RECORDINGS):
            name = _member(site, number)
            where = str(self._copy / name)
            try:
                data = Path(where).read_bytes() if self._copy.is_dir() else self._archive[name]
                samples = np.frombuffer(data, "<i2").reshape(-1, CHANNELS).T
            except (OSError, KeyError, ValueError) as error:
                raise UserError(f"{where}: is missing or damaged. Get it from {URL}.") from error
            channels = [Channel(str(c + 1), RATE, row) for c, row in enumerate(samples)]
            recording = assemble(where, channels, self.spec.channels, self.spec.rate)
            yield Take(f"classe_{number}", [recording], GESTURES[number % len(GESTURES)])

    @cached_property
    def _copy(self) -> Path:
        return fetch(REMOTE, self.spec.path)

    @cached_property
    def _archive(self) -> Arrays:
        return memo("myo", [self._copy], lambda: _unpack(self._copy))


def _member(site: str, number: int) -> str:
    return f"{site.capitalize()}/training0/classe_{number}.dat"


def _unpack(file: Path) -> Arrays:
    wanted = {_member(site, number) for site in SITES for number in range(RECORDINGS)}
    members = {}
    try:
        with tarfile.open(file) as archive:
            for member in archive:
                name = member.name.rpartition(f"{SET}/")[2]
                if name in wanted and (stream := archive.extractfile(member)):
                    members[name] = np.frombuffer(stream.read(), np.uint8)
    except (tarfile.TarError, lzma.LZMAError, EOFError) as error:
        raise UserError(f"{file}: is damaged. Replace it with {SET} from {URL}.") from error
    return members
