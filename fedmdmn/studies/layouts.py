"""Which sites are targets and which sources, when each may be left out in turn."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from fedmdmn.errors import UserError, listing, suggestion
from fedmdmn.names import fold
from fedmdmn.studies.trials import Template


@dataclass(frozen=True)
class Layout:
    targets: tuple[str, ...]
    sources: tuple[str, ...]


def _named(name: str, template: Template) -> str:
    sites = template.resolved.sites
    site = name if name in sites else {fold(s): s for s in sites}.get(fold(name))
    if site is None:
        raise UserError(f'--targets: no site named "{name}". {suggestion(name, sites, "Sites")}')
    if site not in template.inventory.scorable:
        raise UserError(f'--targets: "{site}" has no labels to score against. Name other sites.')
    return site


def layouts_of(template: Template, asked: Sequence[str] | None) -> list[Layout]:
    """`asked` is "all", some names, or None for the scenario's own targets, or else all."""
    scenario, inventory = template.resolved.scenario, template.inventory
    if asked is None and scenario.targets:
        able = [site for site in template.resolved.sites if site not in inventory.sitting_out]
        groups = [tuple(site for site in scenario.targets if site in able)]
        if not groups[0]:
            raise UserError(
                f"targets: {listing(scenario.targets)} has too few patients to be scored. "
                "Name other targets, or give --targets all."
            )
    else:
        asked = "all" if asked is None else asked
        names = [asked] if isinstance(asked, str) else asked
        sites = inventory.scorable if asked == "all" else [_named(n, template) for n in names]
        groups, able = [(site,) for site in dict.fromkeys(sites)], inventory.teachers
    if not groups:
        raise UserError("--targets: name some sites, or write all.")
    layouts = [Layout(own, tuple(site for site in able if site not in own)) for own in groups]
    for layout in layouts:
        if not layout.sources:
            raise UserError(f'--targets: no labelled source is left for "{layout.targets[0]}".')
    return layouts


def layout_notes(template: Template, layouts: Sequence[Layout]) -> Iterator[str]:
    targets = [site for layout in layouts for site in layout.targets]
    taking_part = {*targets, *(site for layout in layouts for site in layout.sources)}
    if absent := [site for site in template.resolved.sites if site not in taking_part]:
        yield f"Left out, for too few patients or lack of labels: {listing(absent)}."
    if len(layouts) > 1 and (
        partial := [s for s in targets if s not in template.inventory.teachers]
    ):
        yield f"A target but never a source, since some rows have no label: {listing(partial)}."
    harmed = dict.fromkeys(harm.site for harm in template.resolved.scenario.harm)
    if lifted := [site for site in harmed if site in targets]:
        yield f"A planted harm is lifted while its site is the target: {listing(lifted)}."
