"""From what a user names to a scenario whose every key, site and method is known to exist."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fedmdmn.checks import Accepted
from fedmdmn.core.traits import Traits
from fedmdmn.data import given, open_reader
from fedmdmn.data.reader import MAX_SITES
from fedmdmn.errors import UserError, listing, suggestion
from fedmdmn.methods import METHODS, method_class
from fedmdmn.names import fold, natural
from fedmdmn.plugins import search_in
from fedmdmn.runs.public_plan import public_plan
from fedmdmn.scenario import Scenario, TrainSettings, files, validate
from fedmdmn.scenario.validation import ValidationSettings

ScenarioLike = str | Path | Mapping[str, Any]


@dataclass(frozen=True)
class Resolved:
    name: str
    scenario: Scenario
    """With absolute paths, and site names spelt as the data spells them."""
    sites: list[str]
    """Less those excluded."""


def resolve(
    source: ScenarioLike, overrides: Mapping[str, Any] | None = None, others: Sequence[str] = ()
) -> Resolved:
    """Validate a scenario file, a bundled scenario's name, or a scenario's keys.

    Its `options` may hold blocks for the plug-in methods among `others`.
    """
    if isinstance(source, Mapping):
        return _resolve("scenario", files.overridden(source, overrides or {}), None, others)
    path = files.locate(source)
    raw = files.read(path)
    # A bundled scenario has no folder of the user's, so a path set on it starts from here.
    folder = path.parent if Path(source).is_file() else None
    try:
        return _resolve(path.stem, files.overridden(raw, overrides or {}), folder, others)
    except UserError as error:
        raise UserError(f"{source}: {error}") from error


def _resolve(
    name: str, raw: dict[str, Any], folder: Path | None, others: Sequence[str]
) -> Resolved:
    if (rows := given.current()) is not None:
        from fedmdmn.data.given.objects import data_block  # which imports pandas

        raw = raw | {"data": data_block(raw.get("data") or {}, rows)}
    scenario = validate(Scenario, raw)
    if ":" in f"{scenario.method}{scenario.model.encoder}{scenario.data.get('kind')}{others}":
        search_in(folder or Path.cwd())
        search_in(Path.cwd())  # now, since Ray's workers take the path as it is when they start
    options = _options(scenario, others)
    if scenario.embedding and "row-features" not in scenario.allow:
        raise UserError(
            "embedding: the picture takes row features out of the sites. To permit that, add "
            "`allow: [row-features]`."
        )
    _refuse_to_overspend(scenario)
    model = scenario.model
    if model.pretrained and (beside := (folder or Path()) / model.pretrained).is_dir():
        model = model.model_copy(update={"pretrained": str(beside.resolve())})
    reader = open_reader(scenario.data, folder)
    sites = sorted(dict.fromkeys(scenario.sites or reader.site_names()), key=natural)
    if len(sites) > MAX_SITES:
        raise UserError(f"data: {len(sites):,} sites is over the limit of {MAX_SITES:,}.")
    spelling = {fold(site): site for site in sites}
    if twins := [site for site in sites if spelling[fold(site)] != site]:
        raise UserError(
            f'data: the sites "{twins[0]}" and "{spelling[fold(twins[0])]}" differ only in case '
            "or spaces. Join them, or rename one."
        )

    def named(key: str, site: str) -> str:
        if fold(site) not in spelling:
            raise UserError(f'{key}: no site named "{site}". {suggestion(site, sites, "Sites")}')
        return spelling[fold(site)]

    targets = tuple(dict.fromkeys(named("targets", site) for site in scenario.targets))
    exclude = tuple(dict.fromkeys(named("exclude", site) for site in scenario.exclude))
    harm = tuple(h.model_copy(update={"site": named("harm", h.site)}) for h in scenario.harm)
    for site in getattr(reader.spec, "convert", ()):
        named("data.convert", site)
    Accepted(scenario.accept)
    for key, listed in (("exclude", exclude), ("harm", [h.site for h in harm])):
        if both := [site for site in listed if site in targets]:
            raise UserError(
                f'{key}: "{both[0]}" is a target, and only a source can be listed here.'
            )
    if len(targets) + len(exclude) == len(sites):
        raise UserError("targets: no source is left. At least one labelled site must train.")
    update: dict[str, Any] = {
        "targets": targets,
        "exclude": exclude,
        "harm": harm,
        "options": options,
    }
    update |= {"data": reader.spec.model_dump(mode="json"), "model": model}
    scenario, sites = scenario.model_copy(update=update), [s for s in sites if s not in exclude]
    scenario = method_class(scenario.method).reading(scenario)
    if scenario.privacy.epsilon:
        public_plan(scenario, sites)
    return Resolved(name, scenario, sites)


def validating(resolved: Resolved) -> Resolved:
    """For `validate`: with a `validation` block, if it has none."""
    block = resolved.scenario.validation or ValidationSettings()
    scenario = resolved.scenario.model_copy(update={"validation": block})
    _refuse_to_overspend(scenario)
    return Resolved(f"{resolved.name}-validation", scenario, resolved.sites)


def _refuse_to_overspend(scenario: Scenario) -> None:
    if scenario.validation and scenario.privacy.epsilon:
        raise UserError(
            "validation: a fit for each site that is left out would spend privacy.epsilon many "
            "times over. Remove that key to validate, or use `run`."
        )


def as_today(stored: Scenario) -> Scenario:
    """A stored scenario, with the keys of `data` and `options` that have been added since."""
    data = open_reader(stored.data).spec.model_dump(mode="json")
    chosen, options = method_class(stored.method), dict(stored.options)
    options.setdefault(chosen.name, {})  # a method that auto chose may have had no block
    for name, block in options.items():
        if name == chosen.name or name in METHODS:
            method = chosen if name == chosen.name else method_class(name)
            checked = validate(method.Options, block, f"options.{name}")
            options[name] = checked.model_dump(mode="json", exclude_unset=method is not chosen)
    return stored.model_copy(update={"data": data, "options": options})


def _check_server_step(train: TrainSettings, method: type[Traits]) -> None:
    if train.server_optimiser == "average":
        if train.server_rate or train.server_momentum:
            raise UserError(
                "train.server_optimiser: server_rate and server_momentum do nothing without one. "
                "Set it to momentum or adam."
            )
    elif not method.averages_updates:
        able = [name for name in METHODS if method_class(name).averages_updates]
        raise UserError(
            f"train.server_optimiser: not every round of {method.name} averages the sites' "
            f"updates. Remove the key, or use one of {listing(able, len(able))}."
        )


def _options(scenario: Scenario, others: Sequence[str]) -> dict[str, Any]:
    """Check each block of `options`, and write out the chosen method's in full."""
    chosen = method_class(scenario.method)
    for need in chosen.needs:
        if need not in scenario.allow:
            raise UserError(
                f"method: {scenario.method} takes {need.replace('-', ' ')} out of the sites. To "
                f"permit that, add `allow: [{need}]`."
            )
    if not (scenario.participation.full or chosen.allows_absence):
        able = listing(name for name in METHODS if method_class(name).allows_absence)
        raise UserError(
            f"participation: {scenario.method} needs every source in every round. Remove fraction "
            f"and dropout, or use one of {able}."
        )
    _check_server_step(scenario.train, chosen)
    options, known = {}, {cls.name: cls for cls in (*map(method_class, others), chosen)}
    blocks: dict[str, dict[str, Any]] = {chosen.name: {}} | scenario.options
    for name, block in blocks.items():
        if name not in known and name not in METHODS:
            raise UserError(
                f'options: no method named "{name}". {suggestion(name, METHODS, "Methods")}'
            )
        method = known.get(name) or method_class(name)
        checked = validate(method.Options, block, f"options.{name}")
        options[name] = checked.model_dump(mode="json", exclude_unset=method is not chosen)
    return options
