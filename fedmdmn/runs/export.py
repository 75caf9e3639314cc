"""A finished run's model as an ONNX file."""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from fedmdmn.data.tables import raw_rows
from fedmdmn.engines.simulation import one_thread
from fedmdmn.errors import UserError
from fedmdmn.files import new_file, write_atomically
from fedmdmn.models.network import Network
from fedmdmn.runs.predict import Trained
from fedmdmn.runs.stored import Stored

OPSET = 18
MAX_BYTES = 2**31
"""One ONNX file can hold no more."""


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter warns of its own workings, and of libraries that are not installed."""
    loggers = [logging.getLogger(name) for name in ("torch.onnx", "onnxscript", "onnx_ir")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


def export_onnx(run: Path, out: Path, site: str | None) -> Path:
    """Write `module(site)`, for any number of rows, with its columns and classes as metadata."""
    new_file(out)
    if out.suffix.lower() != ".onnx":
        raise UserError(f"{out}: the file is ONNX, so end its name with .onnx.")
    model = Trained(run)
    module = model.module(site)
    if sum(tensor.nbytes for tensor in module.state_dict().values()) >= MAX_BYTES:
        raise UserError(f"{run}: the model is over ONNX's 2 GB. Use fedmdmn.load(...).module().")
    for part in module.modules():
        if isinstance(part, Network):
            part.autocast = False  # runtimes for the CPU have little of bfloat16
    try:
        with one_thread(), _quietly():
            program = torch.onnx.export(
                module,
                (model.example(),),
                input_names=["rows"],
                output_names=model.outputs,
                dynamic_shapes=({0: torch.export.Dim("n")},),
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = "".join(str(error.__cause__ or error).splitlines()[:1])
        raise UserError(
            f"{run}: its encoder does something that ONNX cannot express ({cause:.200}). Use "
            "fedmdmn.load(...).module() instead."
        ) from error
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, which name this machine's folders
    facts = {"columns": model.columns, "categories": model.categories, "classes": model.classes}
    facts |= raw_rows.facts(Stored.open(run).card.inputs)
    program.model.metadata_props.update({key: json.dumps(value) for key, value in facts.items()})
    out.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(out, program.model_proto.SerializeToString())
    return out
