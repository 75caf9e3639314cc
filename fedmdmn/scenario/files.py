"""Scenario files: finding, reading, overriding and writing them."""

import os
from collections.abc import Iterable, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

import yaml

from fedmdmn.errors import UserError, suggestion
from fedmdmn.scenario.schema import Scenario

_IN_A_WHEEL = Path(__file__).parents[1] / "bundled"
BUNDLED = _IN_A_WHEEL if _IN_A_WHEEL.is_dir() else Path(__file__).parents[2] / "scenarios"
MAX_BYTES = 1_000_000
_NONE_IS_A_VALUE = ("train.clip", "model.pretrained", "privacy.epsilon", "validation")


class _TextLoader(yaml.SafeLoader):
    """Leaves every value as text, for the schema to type: the site `007` or `no` keeps its name."""

    def text(self, node: yaml.Node) -> Any:
        if isinstance(node, yaml.SequenceNode):
            return [self.text(item) for item in node.value]
        if isinstance(node, yaml.ScalarNode):
            return None if node.tag.endswith(":null") else node.value
        mapping = {}
        for key, value in node.value:
            name = str(key.value)
            if name in mapping:
                raise yaml.MarkedYAMLError(
                    problem=f'the key "{name}" is given twice', problem_mark=key.start_mark
                )
            typed = name == "arguments"  # these go to the user's own code, past any schema
            mapping[name] = self.construct_object(value, deep=True) if typed else self.text(value)
        return mapping

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):
            raise yaml.MarkedYAMLError(
                problem="aliases are not read; write the value out", problem_mark=self.get_mark()
            )
        return super().compose_node(parent, index)


def _parse(text: str | bytes, where: object, typed: bool = False) -> Any:
    try:
        loader = _TextLoader(text)
        node = loader.get_single_node()
        if node is None:
            return None
        return loader.construct_document(node) if typed else loader.text(node)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        mend = "Mend the YAML there."
        if "\\t" in str(error.problem):
            mend = "Indent with spaces, not tabs."
        elif "\xa0".encode() in os.fsencode(text):
            mend = "It holds a non-breaking space, as pasted text can; type a plain one."
        raise UserError(f"{where}: {line}{error.problem}. {mend}") from None
    except RecursionError:
        raise UserError(f"{where}: nested too deeply to be a scenario. Mend the YAML.") from None
    except ValueError as error:
        raise UserError(f"{where}: {error}. Put that value in quotes.") from None
    except yaml.YAMLError:
        raise UserError(f"{where}: this is not text. Save it as YAML, in UTF-8.") from None


def bundled() -> dict[str, Path]:
    """The scenarios that come with the package, by name."""
    return {path.stem: path for path in sorted(BUNDLED.glob("*.yaml"))}


def locate(scenario: str | Path) -> Path:
    """A scenario's file, from its path or its bundled name."""
    if Path(scenario).is_file():
        return Path(scenario)
    if str(scenario) in bundled():
        return bundled()[str(scenario)]
    mend = suggestion(Path(scenario).stem, bundled(), "Bundled scenarios")
    raise UserError(f"{scenario}: no such file or bundled scenario. {mend}")


def read_keys(path: Path, what: str, needed: str) -> dict[str, Any]:
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path}: over 1 MB, so not {what}. Name the YAML file, not the data.")
    raw = _parse(path.read_bytes(), path)
    if not isinstance(raw, dict):
        raise UserError(f"{path}: not {what}. It needs at least the keys {needed}.")
    return raw


def read(path: Path) -> dict[str, Any]:
    """A scenario file's keys, not yet validated."""
    raw = read_keys(path, "a scenario", "data and targets")
    # A block whose lines are all commented out is left to its defaults.
    return {k: v for k, v in raw.items() if v is not None or k not in Scenario.model_fields}


def assignments(pairs: Iterable[str]) -> dict[str, Any]:
    """Read `--set key=value` arguments; each value is YAML."""
    found = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals:
            raise UserError(f"--set {pair}: write key=value, such as --set rounds=50.")
        found[key.strip()] = _parse(value, f"--set {pair}", "arguments" in key.split("."))
    return found


def overridden(raw: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of `raw` with values set by dotted key. A number in a key indexes a list."""
    result = deepcopy(dict(raw))
    for key, value in overrides.items():
        block: Any = result
        *path, last = key.split(".")
        try:
            for part in path:
                block = block[int(part)] if isinstance(block, list) else block.setdefault(part, {})
            block[int(last) if isinstance(block, list) else last] = deepcopy(value)
        except (AttributeError, IndexError, TypeError, ValueError):
            raise UserError(f"{key}: the scenario has no such block or list entry.") from None
    return result


def to_yaml(scenario: Scenario) -> str:
    """The scenario as a file that reads back the same."""
    return yaml.safe_dump(scenario.model_dump(mode="json"), sort_keys=False, allow_unicode=True)


def as_read(scenario: Scenario) -> Scenario:
    """The scenario as its file gives it, with text for the values under `data` and `options`."""
    return Scenario.model_validate(_parse(to_yaml(scenario), "scenario"))


def differences(before: Scenario, now: Scenario) -> list[str]:
    """The keys that make these two different runs. A key left to its default matches any value."""
    old, new = (s.model_dump(exclude={"engine", "device"}) for s in (before, now))
    for block in ("model", "train", "participation", "privacy"):
        old |= {f"{block}.{key}": value for key, value in old.pop(block).items()}
        new |= {f"{block}.{key}": value for key, value in new.pop(block).items()}
    stated = (key for key, value in new.items() if value is not None or key in _NONE_IS_A_VALUE)
    return [key for key in stated if new[key] != old[key]]
