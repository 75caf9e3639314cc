"""Readers, preprocessing and shifts."""

from pathlib import Path
from typing import Any

from fedmdmn.data.reader import Reader
from fedmdmn.errors import UserError, listing
from fedmdmn.plugins import lookup
from fedmdmn.scenario import validate

READERS = {
    "arrays": "fedmdmn.data.arrays.reader:ArraysReader",
    "table": "fedmdmn.data.tables.reader:TableReader",
    "text": "fedmdmn.data.text.reader:TextReader",
    "images": "fedmdmn.data.images.reader:ImagesReader",
    "signals": "fedmdmn.data.signals.reader:SignalsReader",
    "split": "fedmdmn.data.arrays.split:SplitReader",
    "digits": "fedmdmn.data.sets.digits:DigitsReader",
    "domainnet": "fedmdmn.data.sets.domainnet:DomainNetReader",
    "pacs": "fedmdmn.data.sets.pacs:PacsReader",
    "heart": "fedmdmn.data.sets.heart:HeartReader",
    "hospitals": "fedmdmn.data.sets.hospitals:HospitalsReader",
    "parkinsons": "fedmdmn.data.sets.parkinsons:ParkinsonsReader",
    "stroke": "fedmdmn.data.sets.stroke:StrokeReader",
    "amazon": "fedmdmn.data.sets.amazon:AmazonReader",
    "eegmat": "fedmdmn.data.sets.eegmat:EegmatReader",
    "myo": "fedmdmn.data.sets.myo:MyoReader",
}


def reader_class(data: dict[str, Any]) -> type[Reader[Any]]:
    if "kind" not in data:
        raise UserError(f"data.kind: this key is required. Kinds: {listing(READERS, 24)}.")
    reader: type[Reader[Any]] = lookup(str(data["kind"]), READERS, "data.kind", "Kinds")
    if not (isinstance(reader, type) and issubclass(reader, Reader)):
        raise UserError(f'data.kind: "{data["kind"]}" is no reader. Kinds: {listing(READERS, 24)}.')
    return reader


def open_reader(data: dict[str, Any], folder: Path | None = None) -> Reader[Any]:
    """The reader for a scenario's `data` block, whose paths are relative to `folder`."""
    reader = reader_class(data)
    return reader(validate(reader.Spec, data, "data", folder))
