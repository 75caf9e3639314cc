"""Federated domain adaptation on Flower and Ray.

The names here are the Python interface; a plug-in method also uses `fedmdmn.methods.base`
and `fedmdmn.methods.site`, and a deployment `fedmdmn.apps`.
Every other module is private.
"""

import fedmdmn.quiet  # noqa: F401
from fedmdmn.api import (
    adapt,
    check,
    compare,
    export,
    init,
    load,
    predict,
    report,
    run,
    study,
    validate,
)
from fedmdmn.errors import RunError, UserError

__all__ = [
    "RunError",
    "UserError",
    "adapt",
    "check",
    "compare",
    "export",
    "init",
    "load",
    "predict",
    "report",
    "run",
    "study",
    "validate",
]
