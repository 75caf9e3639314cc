"""Where the sites of one process get their reader and their rows."""

import json
from typing import Any

from fedmdmn.clients import site_data
from fedmdmn.data import open_reader
from fedmdmn.data.reader import Reader, Rows
from fedmdmn.errors import UserError, suggestion
from fedmdmn.names import fold
from fedmdmn.scenario import Scenario


def _as_spelt(site: str, found: list[str]) -> str:
    for name in found:
        if fold(name) == fold(site):
            return name
    raise UserError(
        f'sites: the data has no site named "{site}". {suggestion(site, found, "Sites")}'
    )


class RowCache:
    """Holds each site's rows as read, so that many fits read them once.

    It has the rows of one `data` block, the last that was asked for, whatever its `scaling`. It
    never looks at the files again, so it must not outlast the command that made it.
    """

    def __init__(self, alone: str | None = None) -> None:
        """`alone` is a real site's name."""
        self._source, self._alone = "", alone
        self._readers: dict[object, Reader[Any]] = {}
        self._rows: dict[str, Rows] = {}
        self._mended: dict[str, tuple[object, Rows]] = {}

    def reader(self, scenario: Scenario) -> Reader[Any]:
        source = json.dumps([scenario.data | {"scaling": None}, scenario.model.pretrained])
        if source != self._source:
            self._source, self._readers, self._rows, self._mended = source, {}, {}, {}
        scaling = scenario.data.get("scaling")
        if scaling not in self._readers:
            reader = self._readers[scaling] = open_reader(scenario.data)
            reader.pretrained, reader.alone = scenario.model.pretrained, self._alone
        return self._readers[scaling]

    def rows(self, scenario: Scenario, site: str) -> Rows:
        reader = self.reader(scenario)
        if site not in self._rows:
            # Where the scenario lists the sites, the server has not seen the data's spelling.
            spelt = _as_spelt(site, reader.site_names()) if scenario.sites else site
            self._rows[site] = reader.read(spelt)
        return self._rows[site]

    def mended(self, scenario: Scenario, site: str) -> Rows:
        """As `site_data.read` gives them. Fits that would mend them alike share the work."""
        rows, harm = self.rows(scenario, site), scenario.harm
        key = scenario.privacy.min_count, scenario.accept, harm and (harm, scenario.seed)
        if site not in self._mended or self._mended[site][0] != key:
            self._mended[site] = key, site_data.read(self.reader(scenario), scenario, site, rows)
        return self._mended[site][1]
