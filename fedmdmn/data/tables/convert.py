"""`data.convert`: a site's columns, multiplied into the other sites' units."""

from dataclasses import replace

import numpy as np

from fedmdmn.data.outliers import missing_codes
from fedmdmn.data.reader import Rows
from fedmdmn.data.tables.spec import TableSpec
from fedmdmn.errors import Refusal
from fedmdmn.names import fold


def factors_of(site: str | None, layout: TableSpec) -> dict[str, tuple[str, float]]:
    """By folded name, each column of the site that is converted, and its factor."""
    return {
        fold(column): (column, factor)
        for name, own in layout.convert.items()
        if site is not None and fold(name) == fold(site)
        for column, factor in own.items()
    }


def converted(site: str | None, rows: Rows, layout: TableSpec) -> Rows:
    """The factors may be for inputs, for a label that is a quantity, and for a time."""
    factors = factors_of(site, layout)
    columns, labels = dict(rows.x.columns), rows.labels
    for key, (name, factor) in factors.items():
        quantity = layout.time or (layout.label if layout.task == "regression" else "")
        if key == fold(quantity):
            scale = np.array([factor, 1]) if layout.time else factor
            labels = None if labels is None else labels * scale
        elif rows.x.raw:
            continue
        elif key in columns and columns[key].kind == "number":
            values = columns[key].values
            codes = missing_codes(values[columns[key].present()]).clear  # which keep their meaning
            columns[key] = replace(
                columns[key],
                values=np.where(np.isin(values, codes), values, values * factor),
                style=columns[key].style.model_copy(update={"unit": None}),
            )
        elif key == fold(layout.label) or (key in columns and columns[key].present().any()):
            raise Refusal(f'data.convert: "{name}" holds no quantity at "{site}". Remove it.')
    return replace(rows, x=replace(rows.x, columns=columns), labels=labels) if factors else rows
