"""An observation as the dashboard shows it: the bill, the resources, their usage, and the graph as far as checked."""

from envhost.views import Graph, Node, Series, Table, Text, Tone, Widget
from envhost_cloudarena.episode.scenario import as_seen
from envhost_cloudarena.presentation import text
from envhost_cloudarena.schema import History, Listing, Observation
from envhost_cloudarena.world.account import ACTIVITY_UNITS, Account
from envhost_cloudarena.world.billing import bill
from envhost_cloudarena.world.prices import HOURS_A_MONTH


def view(observation: Observation) -> list[Widget]:
    listings = {each.id: each for each in observation.resources}
    widgets: list[Widget] = [Text(title="Bill", text=_bill(observation))]
    if observation.feedback:
        widgets.append(Text(title="Last action", text=observation.feedback))
    if result := observation.result:
        widgets.append(
            Text(title="After 90 days", text=text.outcome(result), tone="bad" if result.incidents else "good")
        )
    widgets.append(_table(observation))
    if history := observation.history:
        if finding := observation.findings.get(history.id):
            widgets.append(Text(title=f"Check of {history.id}", text=text.verdict(listings[history.id], finding)))
        widgets += _charts(listings[history.id], history)
    if observation.findings:
        widgets.append(_graph(observation, listings))
    return widgets


def _bill(observation: Observation) -> str:
    account = Account(map(as_seen, observation.resources), (), observation.reservations)
    before = observation.monthly_bill_usd
    now = before + bill(account, observation.changes, HOURS_A_MONTH) - bill(account, {}, HOURS_A_MONTH)
    reserved = "".join(f" Reserved: {each.count} × {each.type}." for each in observation.reservations)
    return (
        f"${before:,.0f} a month at the start, about ${now:,.0f} now. Checks left: {observation.checks_left}.{reserved}"
    )


def _table(observation: Observation) -> Table:
    ids = [each.id for each in observation.resources]
    return Table(
        title="Resources",
        columns=["Id", "Name", "What", "$ a month", "14-day peak", "Tags", "90-day load", "Change"],
        rows=[
            [
                each.id,
                each.name,
                text.facts(each),
                each.monthly_usd,
                text.peaks(each, each),
                text.tags(each),
                observation.findings[each.id].load if each.id in observation.findings else "not checked",
                text.status(observation.changes.get(each.id)),
            ]
            for each in observation.resources
        ],
        highlight=ids.index(observation.under_review) if observation.under_review else None,
    )


def _charts(listing: Listing, history: History) -> list[Series]:
    percentages = {"CPU peak": history.cpu_peak, "CPU mean": history.cpu_mean, "Memory peak": history.memory_peak}
    charts = []
    if history.cpu_peak:
        days = max(map(len, percentages.values()))
        lines: dict[str, list[float | None]] = {
            name: [*[None] * (days - len(values)), *values] for name, values in percentages.items() if values
        }
        charts.append(Series(title=f"Usage of {listing.id}", lines=lines, x_label="day", unit="%"))
    if history.activity:
        unit = ACTIVITY_UNITS[listing.kind]
        charts.append(
            Series(title=f"Activity of {listing.id}", lines={unit: [*history.activity]}, x_label="day", unit=unit)
        )
    return charts


def _graph(observation: Observation, listings: dict[str, Listing]) -> Graph:
    """An arrow leads from a dependent towards what it relies on."""
    tones: dict[str, Tone] = {}
    edges = []
    for resource_id, finding in observation.findings.items():
        needed = finding.load != "idle" or any(each.in_use for each in finding.dependents)
        tones[resource_id] = "warning" if needed or finding.holds_data else "good"
        for dependent in finding.dependents:
            tones.setdefault(dependent.id, "warning" if dependent.in_use else "plain")
            edges.append((dependent.id, dependent.via or resource_id))
    for resource_id in observation.result.incidents if observation.result else ():
        tones[resource_id] = "bad"
    nodes = [
        Node(id=each, label=f"{listings[each].name} {each}".strip() if each in listings else each, tone=tone)
        for each, tone in tones.items()
    ]
    return Graph(title="Dependencies, as far as checked", nodes=nodes, edges=list(dict.fromkeys(edges)))
