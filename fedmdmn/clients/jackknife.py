"""How a target's scores move as each part of its rows is left out. Only those scores leave.

Every fit leaves out the same parts, so the difference between two fits can be resampled in pairs
without a row or a prediction travelling.
"""

import numpy as np

from fedmdmn.clients.site_data import Answers
from fedmdmn.data.partition import independent_units, own_split
from fedmdmn.data.reader import Rows
from fedmdmn.privacy.tables import merged
from fedmdmn.protocol.replies import MOST_PARTS, Jackknife
from fedmdmn.seeds import seed_of
from fedmdmn.tasks.task import Task
from fedmdmn.values import Floats, Ints

FEWEST_ROWS = 5
"""In a part, on average: a smaller one would say too much of a single row."""
ENOUGH_RECORDINGS = 10
"""With fewer, recordings are cut into stretches, and what holds for a whole one goes unseen."""


def parts_of(rows: Rows) -> Ints:
    """Deal the rows into parts, keeping together those that are not independent."""
    unit = independent_units(rows)
    if rows.group is None and rows.recording is not None:
        unit = rows.recording if len(np.unique(rows.recording)) >= ENOUGH_RECORDINGS else unit
    unit = np.arange(len(rows)) if unit is None else np.unique(unit, return_inverse=True)[1]
    training, tests = own_split(rows)
    scored = tests if len(tests) else training
    dealt = np.random.default_rng(seed_of("parts")).permutation(np.unique(unit[scored]))
    patients = len(scored) if rows.group is None else len(dealt)
    count = max(1, min(MOST_PARTS, len(dealt), len(scored) // FEWEST_ROWS, patients // rows.least))
    part = np.zeros(unit.max() + 1, dtype=np.int64)
    part[dealt] = np.arange(len(dealt)) % count
    return np.asarray(part[unit])


def changes(task: Task, answers: Answers, predicted: Floats) -> Jackknife:
    """`predicted` is for the scored rows."""
    parts, y = parts_of(answers.rows), answers.y[answers.scored]
    count, part = int(parts.max()) + 1, parts[answers.scored]
    patients = answers.rows.patients.of(answers.scored)
    # A part with too few scored patients goes out with its neighbour, and alone changes nothing.
    joined = merged(part, np.ones(len(part), bool), patients)
    part = np.array([part[joined == n].min(initial=count) for n in range(count)])[joined]
    hidden = task.withheld(y, predicted, patients)
    if len(np.unique(part)) < 2 or task.scores[0].name in hidden:
        return Jackknife()
    whole = task.measure(y, predicted)
    without = [task.measure(y[part != p], predicted[part != p]) for p in range(count)]
    names = [score.name for score in task.foreseen if score.sign and score.name not in hidden]
    found = {name: [each[name] - whole[name] for each in without] for name in names}
    return Jackknife(changes={name: own for name, own in found.items() if np.isfinite(own).all()})
