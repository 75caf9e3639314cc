"""At the server: from every site's sums to one plan for each column, with its mends and stops."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from fedmdmn.checks import Accepted, Finding, Stop, notices, refuse, stop
from fedmdmn.data.long_tails import CLEAR_GAIN, bend_of
from fedmdmn.data.outliers import CLIP, ENOUGH, SHARED
from fedmdmn.data.reader import MAX_FEATURES, Inputs, Scaling
from fedmdmn.data.splines import USUAL_KNOTS
from fedmdmn.data.tables import column_checks
from fedmdmn.data.tables.column_checks import Found, SiteColumns
from fedmdmn.data.tables.columns import Kind
from fedmdmn.data.tables.labels import censoring_flag
from fedmdmn.data.tables.plans import ColumnPlan
from fedmdmn.data.tables.reconcile import Reconciled
from fedmdmn.data.tables.spec import TableSpec
from fedmdmn.data.tables.sums import TableSums
from fedmdmn.data.tables.swaps import swapped
from fedmdmn.data.units import Size, other_outcomes, units_stop
from fedmdmn.errors import Notice, UserError, listing, suggestion
from fedmdmn.moments import mean_and_scale
from fedmdmn.names import fold
from fedmdmn.values import Json

_DATE_REACH = 2
"""In a source's standard deviations: where its dates end. Evenly spread ones end at 1.73."""
_HARDLY_ANY = 0.1
"""A target has hardly any of a column below this part of the share that the sources have."""
_OUT_OF_SCALE = 20


def agree(
    sites: Mapping[str, TableSums],
    sources: Sequence[str],
    layout: TableSpec,
    accepted: Accepted,
    left_out: Collection[str],
) -> tuple[Inputs, list[Notice]]:
    """`left_out` are columns that the real targets lack, where these targets only pose."""
    _check_names(sites, sources, layout)
    common = Reconciled(sites, sources, accepted)
    sites, plans, lacked = common.sites, {}, []
    findings = [*_about_sites(sites, sources, layout), *common.findings]
    findings += censoring_flag(layout, all(sites[site].named_event for site in sources))
    for key in sorted({key for sums in sites.values() for key in sums.columns}):
        planner = _Planner(SiteColumns(key, sites, sources), accepted, findings)
        if (plan := planner.plan(layout.scaling)) and (key in left_out or planner.lacked(plan)):
            lacked.append(key)
        elif plan:
            plans[key] = _with_knots(plan, layout)
    told = notices(_without_a_shift_of_all(findings, plans))
    if any(isinstance(each, Stop) and not each.entry for each in told) or not plans:
        refuse(accepted.sort(told)[0])
    if not (width := sum(plan.width for plan in plans.values())):
        causes = " ".join(notice.message for notice in told[-3:])
        raise UserError(f"data: no column is left to predict from. {causes}".strip())
    if width > MAX_FEATURES:
        raise UserError(
            f"data: the columns and their categories make {width:,} inputs; the limit is "
            f"{MAX_FEATURES:,}. List some columns under data.drop."
        )
    preprocessing: Json = {
        "columns": {
            key: plan.model_dump(mode="json", exclude_unset=True) | common.styles[key]
            for key, plan in plans.items()
        },
        "needs": [plans[key].name for key in sites[sources[0]].columns if key in plans],
        "sites": list(sites),
        "id": next((sums.id for sums in sites.values() if sums.id), None),
    }
    if lacked:
        preprocessing["left_out"] = lacked
    return Inputs(modality="vector", shape=(width,), preprocessing=preprocessing), told


def _with_knots(plan: ColumnPlan, layout: TableSpec) -> ColumnPlan:
    asked = {fold(name): knots for name, knots in layout.splines.items()}.get(fold(plan.name))
    if asked is None:
        return plan
    if plan.categories:
        raise UserError(f'data.splines: "{plan.name}" holds categories. Name columns of numbers.')
    (mean, scale), knots = plan.shared, np.unique(asked)
    knots = ((np.arcsinh(knots / plan.knee) if plan.knee else knots) - mean) / scale
    plan.knots = tuple(knots.tolist()) or USUAL_KNOTS
    return plan


def _without_a_shift_of_all(
    findings: list[Finding | Stop], plans: Mapping[str, ColumnPlan]
) -> list[Finding | Stop]:
    """A target that is far off in most columns is another kind of site, and no slip."""
    far = Counter(each.site for each in findings if each.kind == "out-of-range")
    most = max(2, sum(plan.kind == "number" for plan in plans.values()) / 2)
    return [each for each in findings if each.kind != "out-of-range" or far[each.site] < most]


def _check_names(sites: Mapping[str, TableSums], sources: Sequence[str], layout: TableSpec) -> None:
    """Every column that the scenario names is somewhere, and the label at every source."""
    headers = {
        site: {key: column.name for key, column in sums.columns.items()} | sums.aside
        for site, sums in sites.items()
    }
    for site in sources:
        if fold(layout.label) not in headers[site]:
            raise UserError(
                f'{sites[site].file}: no column named "{layout.label}" (data.label), which a '
                f"source needs. {suggestion(layout.label, headers[site].values(), 'Columns')}"
            )
    anywhere = {key: name for header in headers.values() for key, name in header.items()}
    named = {
        key: getattr(layout, key)
        for key in ("columns", "drop", "categories", "codebook", "splines")
    }
    named["missing"] = layout.missing if isinstance(layout.missing, dict) else ()
    named["convert"] = [name for factors in layout.convert.values() for name in factors]
    for key, names in named.items():
        for name in names:
            if fold(name) not in anywhere:
                mend = suggestion(name, anywhere.values(), "Columns")
                raise UserError(f'data.{key}: no column named "{name}". {mend}')


def _about_sites(
    sites: Mapping[str, TableSums], sources: Sequence[str], layout: TableSpec
) -> Found:
    for file in sorted({file for sums in sites.values() for file in sums.unread}):
        yield Finding("unread-file", file)
    for name in sorted({sums.repeated for sums in sites.values() if sums.repeated}):
        # So few values may be wards or batches, and as patients they leave too few to validate on.
        few = [s for s in sources if sites[s].repeated == name and sites[s].few_owners]
        if 2 * len(few) >= len(sources) and re.search(r"(id|no|nr|number|code)$", fold(name)):
            yield stop("repeated-id", name, few)
        else:
            yield Finding("repeated-id", name, mended=True)
    yield from _shared_groups({site: sums.shared for site, sums in sites.items()}, sources, layout)
    for site, sums in sites.items():
        if layout.site and sums.rows < SHARED:
            yield Finding("small-site", site, sums.first, site)
    times = {s: Size(sites[s].rows, t.mean, t.spread) for s in sources if (t := sites[s].times)}
    # Times are compared only within a site, unless a horizon pools them.
    if layout.horizon and (odd := other_outcomes(times)):
        yield units_stop(str(layout.time), odd, [site for site in times if site not in odd])
    swaps = swapped({site: sites[site].trends for site in sources})
    honest = [site for site in sources if site not in {swap.site for swap in swaps}]
    for swap in swaps:
        columns = sites[swap.site].columns
        yield stop(
            "swapped-labels",
            swap.site,
            [swap.site],
            first=swap.classes[0],
            second=swap.classes[1],
            columns=listing(f'"{columns[key].name}"' for key in swap.columns if key in columns),
            others=honest[0] if len(honest) == 1 else "the other sources",
        )


def _shared_groups(shares: Mapping[str, float], sources: Sequence[str], layout: TableSpec) -> Found:
    """Where each site numbers its patients from 1, the smallest shares all its numbers."""
    seen = [site for site, share in shares.items() if site not in sources and share > 0.1]
    if seen and max(shares.values()) < 0.9:
        yield stop("shared-group", str(layout.group), seen, share=f"{shares[seen[0]]:.0%}")
    elif sites := [site for site, share in shares.items() if share]:
        yield Finding("shared-group", str(layout.group), f"at {listing(sites, 4)}")


class _Planner:
    """Plans one column, and adds what it finds to `findings`."""

    def __init__(
        self, column: SiteColumns, accepted: Accepted, findings: list[Finding | Stop]
    ) -> None:
        self.column, self.accepted, self.findings = column, accepted, findings

    def _mends(self, kind: str, detail: str = "", sites: Sequence[str] = ()) -> bool:
        """Whether to make this mend, which is then said."""
        if self.accepted.has(kind, self.column.name):
            return False
        self.findings.append(self.column.finding(kind, detail, sites, mended=True))
        return True

    def plan(self, scaling: Scaling) -> ColumnPlan | None:
        """None if the column is left out."""
        column, found = self.column, self.findings
        if any(sums.kind == "identifier" for sums in column.have.values()):
            found.append(column.finding("identifier"))
        elif lacking := [site for site in column.sites if site not in column.have]:
            message = (
                f'{column.sites[lacking[0]].file}: no column named "{column.name}", unlike '
                f"{column.sites[next(iter(column.have))].file}. Add it, even if empty, or list it "
                "under data.drop."
            )
            found.append(Stop(lacking[0], "no-column", message))
        elif not column.taught:
            found.append(column.finding("empty-column"))
        elif kind := self._kind():
            plan = self._categories() if kind == "category" else self._scaled(kind, scaling)
            if plan:
                found += column_checks.leak(column)
                plan.usual = column.usual()
                if plan.usual.gaps and not plan.categories:
                    plan.shared = _off_every_value(plan.shared)
                    plan.sites = {site: _off_every_value(own) for site, own in plan.sites.items()}
            return plan
        return None

    def lacked(self, plan: ColumnPlan) -> bool:
        """Whether to leave the column out, since the targets have nothing like the sources' values.

        The other columns then take over its part.
        """
        column = self.column
        if plan.kind == "date" or column.years:
            means = [column.figures[t]["mean"][0] for t in column.targets if t in column.figures]
            outside = [abs(mean - plan.shared[0]) > plan.clip * plan.shared[1] for mean in means]
            if outside and all(outside) and self._mends("later-dates", "", column.targets):
                return True
        self.findings += [column.finding("date")] * (plan.kind == "date")
        usual, shares = column.share(column.sources), [column.share([t]) for t in column.targets]
        # By chance a small target may have none of a rare column, which then does little harm.
        gone = bool(shares) and max(shares) <= _HARDLY_ANY * usual and usual > 0.2
        if gone and self._mends("missing-at-target", listing(column.targets, 3), column.targets):
            return True
        self.findings += column_checks.gaps(column)
        return False

    def _kind(self) -> Kind | None:
        """What all sites hold. Yes and no, which come with moments, go with zeros and ones."""
        filled = self.column.filled
        kinds = {site: sums.kind for site, sums in filled.items()}
        numbers = [sums.moments for sums in filled.values() if sums.kind == "number"]
        if numbers and all(map(_zeros_and_ones, numbers)):
            kinds |= {s: "number" for s, c in filled.items() if c.categories and c.moments}
        kind = Counter(kinds.values()).most_common(1)[0][0]
        for site, own in kinds.items():
            if own != kind:
                message = (
                    f'{filled[site].first}: column "{self.column.name}" holds a {own}, but a '
                    f"{kind} at other sites. Write it the same way everywhere, or list it under "
                    "data.categories or data.drop."
                )
                self.findings.append(Stop(site, "other-kind", message))
                return None
        assert kind != "identifier"
        return kind

    def _categories(self) -> ColumnPlan | None:
        column = self.column
        if not (learnt := {word for sums in column.taught.values() for word in sums.categories}):
            self.findings.append(column.finding("free-text"))
            return None
        self.findings += column_checks.words(column)
        return ColumnPlan(name=column.name, kind="category", categories=sorted(learnt))

    def _scaled(self, kind: Kind, scaling: Scaling) -> ColumnPlan | None:
        """The pooled mean and standard deviation: of all values, unless some are wild."""
        column, figures = self.column, self.column.figures
        if not figures:
            return None
        doubted = _out_of_scale(figures)
        trusted = [sums for site, sums in figures.items() if site not in doubted]
        mean, scale = _mean_and_scale(trusted)
        own = {}
        for site, sums in figures.items() if scaling == "site" else ():
            own_mean, own_scale = _mean_and_scale([sums])
            own[site] = own_mean, own_scale if sums["squares"][0] > 1e-18 * scale**2 else scale
        plan = ColumnPlan(name=column.name, kind=kind, shared=(mean, scale), sites=own)
        self._read_codes(plan)
        if kind == "date" or column.years:
            if not own and self._hold_dates(plan):
                return plan
        else:
            self.findings += column_checks.numbers(column, per_site=bool(own))
            if not own and self._bend(plan):
                return plan
        wild = [*doubted, *(site for site, sums in column.filled.items() if sums.wild)]
        if wild and self._mends("wild-values", f"at {listing(dict.fromkeys(wild), 3)}", wild):
            plan.clip = CLIP
        return plan

    def _read_codes(self, plan: ColumnPlan) -> None:
        coded = {s: c for s, c in self.column.have.items() if c.codes}
        named = sorted({code for sums in coded.values() for code in sums.codes})
        detail = f"{listing((f'{c:.15g}' for c in named), 4)} at {listing(coded, 3)}"
        if coded and self._mends("missing-code", detail, list(coded)):
            plan.missing = named

    def _hold_dates(self, plan: ColumnPlan) -> bool:
        """Clip where the sources' dates end, since a new patient always comes later."""
        column = self.column
        taught = [sums for site, sums in column.figures.items() if site in column.sources]
        if not taught or self.accepted.has("later-dates", column.name):
            return False
        mean, scale = plan.shared = _mean_and_scale(taught)
        reaches = (
            abs(own["mean"][0] - mean) + _DATE_REACH * (own["squares"][0] / own["count"][0]) ** 0.5
            for own in taught
        )
        plan.clip = min(max(reaches) / scale, CLIP)
        return True

    def _bend(self, plan: ColumnPlan) -> bool:
        """Take logarithms of a long tail, if the sources' labels go better with them."""
        column = self.column
        logs = [(sums.present, sums.logs) for sums in column.filled.values() if sums.logs]
        gain = sum(sums.gain_from_logs for sums in column.taught.values())
        if gain < CLEAR_GAIN or not logs or not self._mends("long-tail"):
            return False
        plan.knee, mean, scale = bend_of(logs)
        plan.shared, plan.clip = (mean, scale), CLIP
        return True


def _off_every_value(scaling: tuple[float, float]) -> tuple[float, float]:
    """Move a round mean by a hair, so that only a gap is scaled to exactly 0."""
    mean, scale = scaling
    return mean + 1e-12 * max(scale, abs(mean)) * (round(mean, 6) == mean), scale


def _mean_and_scale(sites: Sequence[Json]) -> tuple[float, float]:
    mean, scale = mean_and_scale(sites)
    return float(mean[0]), float(scale[0])


def _out_of_scale(sites: Mapping[str, Json]) -> list[str]:
    """The sites with too few values to tell that one is wild, which would swamp the spread."""
    count, mean, squares = (
        np.array([sums[key][0] for sums in sites.values()]) for key in ("count", "mean", "squares")
    )
    reach = np.hypot(np.sqrt(squares / count), mean - np.median(mean))
    if (usual := np.median(reach)) <= 1e-9 * np.abs(mean).max():  # constant at most sites
        return []
    far = (reach > _OUT_OF_SCALE * usual) & (count < ENOUGH)
    return [site for site, doubted in zip(sites, far, strict=True) if doubted]


def _zeros_and_ones(sums: dict[str, list[float]] | None) -> bool:
    """Only then is the variance p(1 - p)."""
    if sums is None:
        return False
    (count,), (mean,), (squares,) = sums["count"], sums["mean"], sums["squares"]
    return abs(squares / count - mean * (1 - mean)) < 1e-9
