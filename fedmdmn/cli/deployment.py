"""What `site` prints before it joins."""

from fedmdmn.cli.tables import show_warnings
from fedmdmn.errors import listing
from fedmdmn.runs.site import AtHome
from fedmdmn.terminal import out


def show_at_home(found: AtHome) -> None:
    scenario, privacy, first = found.scenario, found.scenario.privacy, found.first_reply
    role = "a target" if found.site in scenario.targets else "a source"
    others = listing(site for site in scenario.sites if site not in (found.site, *scenario.exclude))
    out.print(
        f'"{found.site}" has {found.rows:,} rows, taken to be of {found.patients:,} patients. It '
        f"is {role} in a run of the method {scenario.method}, with {others}."
    )
    if first and first.sits_out:
        out.print("It has too few patients, or too few of each class but one, and will sit out.")
    show_warnings(found.warnings)
    for stop in found.stops:
        out.print(f"This will stop the run, unless the scenario accepts it: {stop.message}")
    out.print(f"\nThe run may send: {', '.join(found.kinds)}.")
    if privacy.epsilon:
        out.print(f"All of it has noise, for an epsilon of {privacy.epsilon:g}.")
    else:
        out.print(f"No count or sum is of fewer than {privacy.min_count} patients.")
    if privacy.masks:
        out.print("Updates and gradients are masked, so the coordinator gets totals over sites.")
    else:
        out.print("There are no secure sums, so the coordinator sees this site's own updates.")
    if first:
        text = first.model_dump_json(exclude_unset=True)
        out.print(f"Its first reply: {text:.4000}{' ...' * (len(text) > 4000)}\n", soft_wrap=True)
    for what, key in found.keys.items():
        out.print(f"{what}: {key}", soft_wrap=True)
