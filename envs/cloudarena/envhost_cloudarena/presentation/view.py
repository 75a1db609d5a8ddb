"""Renders an observation as widgets for the dashboard: the bill, the resources, their usage and their dependencies."""

from collections.abc import Iterator

from envhost.views import Graph, Node, Series, Table, Text, Tone, Widget
from envhost_cloudarena.episode.observed import as_listed, listed_account
from envhost_cloudarena.models import History, Listing, Observation
from envhost_cloudarena.presentation import expert, phrases, text
from envhost_cloudarena.world.account import ACTIVITY_UNITS
from envhost_cloudarena.world.billing import bill
from envhost_cloudarena.world.prices import HOURS_PER_MONTH

_TONES = {
    "good": "Checked: idle, not needed, and with no data of its own.",
    "warning": "In use, needed by something in use, or holding the only copy of its data.",
    "plain": "Idle, and not checked itself.",
    "bad": "A change to it did harm.",
}
_MISTAKES = ("There is no resource ", "No checks are left.", " has been checked already.", " was refused: ")


def view(observation: Observation) -> list[Widget]:
    listings = {each.id: each for each in observation.resources}
    widgets: list[Widget] = [Text(title="Bill", text=_bill(observation)), *_results(observation, listings)]
    if observation.under_review:
        widgets.append(_under_review(observation, listings[observation.under_review]))
    widgets.append(_table(observation))
    if observation.figures:
        checks = [[id, expert.check(listings[id], figures)] for id, figures in observation.figures.items()]
        widgets.append(Table(title="Checks so far", columns=["Id", "Found"], rows=checks))
    if history := observation.history:
        widgets += _charts(listings[history.id], history)
    if observation.findings or observation.figures:
        widgets.append(_graph(observation, listings))
    if observation.task == "expert":
        if observation.clusters:
            widgets.append(Text(title="Clusters", text="\n".join(expert.clusters(observation))))
        offers = "\n".join(expert.price_list(observation))
        widgets.append(Text(title="Types on offer, with vCPUs/GiB and the price a month", text=offers))
        widgets.append(Text(title="Rules", text=expert.rules(observation)))
    return widgets


def _results(observation: Observation, listings: dict[str, Listing]) -> Iterator[Text]:
    if feedback := observation.feedback:
        tone: Tone = "warning" if any(each in feedback for each in _MISTAKES) else "plain"
        history = observation.history
        if history and feedback in (f"Checked {history.id}.", f"{history.id} has been checked already."):
            feedback += f"\n{_check(observation, listings[history.id])}"
        yield Text(title="Last action", text=feedback, tone="bad" if " does harm " in feedback else tone, result=True)
    if result := observation.result:
        tone = "bad" if result.incidents else "good"
        yield Text(title="After 90 days", text=phrases.outcome(result), tone=tone, result=True)


def _check(observation: Observation, listing: Listing) -> str:
    if figures := observation.figures.get(listing.id):
        return expert.check(listing, figures)
    finding = observation.findings.get(listing.id)
    return text.verdict(listing, finding) if finding else "Not checked."


def _describe(observation: Observation, listing: Listing) -> str:
    return expert.describe(listing) if observation.task == "expert" else phrases.facts(listing)


def _under_review(observation: Observation, listing: Listing) -> Text:
    lines = [
        f"{_describe(observation, listing)}, ${listing.monthly_usd:,.0f} a month. Tags: {phrases.tags(listing)}.",
        f"14-day peak: {phrases.peaks(listing, listing)}.",
        _check(observation, listing),
    ]
    if listing.id in observation.findings and observation.task != "triage":
        lines += text.cheaper_types(as_listed(observation, listing))
    return Text(title=f"Under review: {phrases.join(' ', [listing.id, listing.name])}", text="\n".join(lines))


def _bill(observation: Observation) -> str:
    """Describe the bill. The estimate is omitted at the end, when the result shows the actual saving."""
    before = observation.monthly_bill_usd
    if observation.result:
        return f"${before:,.0f} a month at the start."
    account = listed_account(observation)
    now = before + bill(account, observation.changes, HOURS_PER_MONTH) - bill(account, {}, HOURS_PER_MONTH)
    reserved = "".join(f" Reserved: {each.count} × {each.type}." for each in observation.reservations)
    return (
        f"${before:,.0f} a month at the start, and about ${now:,.0f} now if no change does harm.\n"
        f"Checks left: {observation.checks_left}.{reserved}"
    )


def _table(observation: Observation) -> Table:
    ids = [each.id for each in observation.resources]
    deleted = {id for id, change in observation.changes.items() if change.status == "deleted"}
    return Table(
        title=f"Resources, {len(ids)} in all",
        columns=["Resource", "What, and its tags", "A month", "14-day peak", "Status"],
        rows=[
            [
                phrases.join("\n", [each.id, each.name]),
                phrases.join("\n", [_describe(observation, each), each.tags and phrases.tags(each)]),
                f"${each.monthly_usd:,.2f}",
                phrases.peaks(each, each),
                phrases.join("\n", [_load(observation, each), phrases.status(observation.changes.get(each.id))]),
            ]
            for each in observation.resources
        ],
        highlight=ids.index(observation.under_review) if observation.under_review else None,
        field="target_id" if observation.under_review else None,
        keys=[None if each in deleted else each for each in ids],
        legend={"highlight": "Under review. An action with no target applies to it."}
        if observation.under_review
        else {},
    )


def _load(observation: Observation, listing: Listing) -> str:
    if finding := observation.findings.get(listing.id):
        return f"checked: {finding.load}"
    return "checked" if listing.id in observation.figures else "not checked"


def _charts(listing: Listing, history: History) -> list[Series]:
    percentages = {"CPU peak": history.cpu_peak, "CPU mean": history.cpu_mean, "Memory peak": history.memory_peak}
    charts = []
    if history.cpu_peak:
        days = max(map(len, percentages.values()))
        lines: dict[str, list[float | None]] = {
            name: [*[None] * (days - len(values)), *values] for name, values in percentages.items() if values
        }
        legend = {"Lines": "Each day's peak or mean, oldest first, as a share of the type that it started with."}
        charts.append(Series(title=f"Usage of {listing.id}", lines=lines, x_label="day", unit="%", legend=legend))
    if history.activity:
        unit = ACTIVITY_UNITS[listing.kind]
        legend = {"Line": f"Each day's activity in {unit}, oldest first."}
        lines = {unit: [*history.activity]}
        charts.append(Series(title=f"Activity of {listing.id}", lines=lines, x_label="day", unit=unit, legend=legend))
    return charts


def _graph(observation: Observation, listings: dict[str, Listing]) -> Graph:
    """Draw an arrow from each dependent to what it relies on. In `expert`, nodes have no colour until the end."""
    tones: dict[str, Tone] = {}
    edges = []
    for resource_id, finding in observation.findings.items():
        needed = finding.load != "idle" or any(each.in_use for each in finding.dependents)
        tones[resource_id] = "warning" if needed or finding.holds_data else "good"
        for dependent in finding.dependents:
            tones.setdefault(dependent.id, "warning" if dependent.in_use else "plain")
            edges.append((dependent.id, dependent.via or resource_id))
    for resource_id, figures in observation.figures.items():
        users = [*figures.dependents, *figures.outside_users]
        tones |= dict.fromkeys([resource_id, *users], "plain")
        edges += [(user, resource_id) for user in users]
    for resource_id in observation.result.incidents if observation.result else ():
        tones[resource_id] = "bad"
    nodes = [
        Node(id=each, label=f"{listings[each].name} {each}".strip() if each in listings else each, tone=tone)
        for each, tone in tones.items()
    ]
    meanings = _TONES | ({"plain": "Checked, or named by a check."} if observation.figures else {})
    legend = {"arrow": "Relies on."} if edges else {}
    legend |= {tone: meaning for tone, meaning in meanings.items() if tone in tones.values()}
    return Graph(title="Dependencies, as far as checked", nodes=nodes, edges=list(dict.fromkeys(edges)), legend=legend)
