"""Our fit on the Ray engine, with the sites' logs on."""

import sys
from pathlib import Path

from shared import RESOLVED, report, timed_fit

from fedmdmn.engines.simulation import simulate

report(**simulate("ray", RESOLVED.scenario, RESOLVED.sites, Path(sys.argv[3]), timed_fit))
