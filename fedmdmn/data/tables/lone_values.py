"""At a site: odd numbers that too few patients have. It mends them itself, and sends no word."""

from dataclasses import replace

import numpy as np

from fedmdmn.checks import Accepted, Finding, notices
from fedmdmn.data.outliers import may_have_faults, missing_codes, slips
from fedmdmn.data.reader import Rows
from fedmdmn.data.tables.table import Table


def without_lone_faults(site: str | None, rows: Rows, accepted: Accepted) -> Rows:
    """The rows with a few patients' codes for no value, and their slips, read as missing."""
    table: Table = rows.x
    columns, found = dict(table.columns), []
    for key, column in table.columns.items() if rows.least > 1 else ():
        values = column.values
        if column.kind != "number" or not may_have_faults(known := values[column.present()]):
            continue
        codes = missing_codes(known).clear
        lone = [code for code in codes if rows.patients.few(values == code)]
        faults = np.isin(values, lone) & (not accepted.has("missing-code", column.name))
        far = np.isin(values, slips(known[~np.isin(known, codes)]))
        faults |= far & (rows.patients.few(far) and not accepted.has("wild-values", column.name))
        if faults.any() and not accepted.has("lone-value", column.name):
            first, more = int(faults.argmax()), int(faults.sum()) - 1
            detail = f"{rows.where(first)}: {values[first]:.15g}" + f", and {more} more" * (
                more > 0
            )
            found.append(Finding("lone-value", column.name, detail, site, mended=True))
            columns[key] = replace(column, values=np.where(faults, np.nan, values))
    if not found:
        return rows
    return replace(rows, x=replace(table, columns=columns), mends=[*rows.mends, *notices(found)])
