"""Renders an observation as widgets for the dashboard."""

from collections.abc import Iterator, Mapping, Sequence

from envhost.views import Graph, Node, Table, Text, Tone, Widget
from envhost_aegis.models import CaseFile, Lookup, Observation, Topic
from envhost_aegis.presentation.text import amount, details, rates, sender_details, statement
from envhost_aegis.world.records import CashReport, Correction, FileNote, Regulation, Stake, Transaction

_VERDICTS: dict[str, Tone] = {"Right": "good", "Wrong": "bad", "Undecided": "bad"}
_TOPICS: dict[Topic, str] = {
    "customer_file": "The customer and its counterparties, staff notes, and the cash reports filed.",
    "screening": "Sanctions list entries with a name like the customer's, the target's or the query.",
    "ownership": "Every stake above the customer or the target, and the owners.",
    "history": "Transactions on the customer's other account and on linked accounts.",
    "regulation": "The rules that match the query, which is keywords or a citation.",
}


def as_view(observation: Observation) -> list[Widget]:
    widgets: list[Widget] = [*_result(observation)]
    if not observation.cases_left:
        return [*widgets, Text(title="Case", text="The queue is empty.")]
    account, is_expert = observation.account_metadata, observation.case_file is not None
    left = [observation.lookups_left, observation.cases_left]
    widgets.append(
        Table(
            title="Case under review",
            columns=["Account", "Holder", "Product", "Days open", "Look-ups left", "Cases left"],
            rows=[[account.target_id, account.holder, account.tier, account.age_days, *left]],
            highlight=0,
            field="target_id",
            legend={"highlight": "The account that the next decision is about."},
        )
    )
    records = [*_records(observation)]
    widgets += records if observation.lookups_left else map(_not_pickable, records)
    if observation.lookups_left and not is_expert:
        topics = _table("Look-ups on offer", ["Topic", "Returns"], [*_TOPICS.items()])
        widgets.append(topics.model_copy(update={"field": "topic"}))
    widgets.append(Text(title="Bank policy", text="\n\n".join(observation.bank_policy)))
    return [*widgets, _regulations("Rules retrieved (not all apply)", observation.retrieved_regs)]


def _result(observation: Observation) -> Iterator[Text]:
    """Show the result of the last action. A verdict appears with the next case, so its title says which it means."""
    feedback = observation.feedback
    if tone := _VERDICTS.get(feedback.partition(":")[0]):
        title = "Verdict on the case just closed"
        following = f"\nThe next case is account {observation.account_metadata.target_id}."
        yield Text(title=title, text=feedback + following * bool(observation.cases_left), tone=tone, result=True)
    elif feedback:
        yield Text(title="Last action", text=feedback, tone="warning", result=True)
    elif observation.lookups and observation.task != "triage":
        lookup = observation.lookups[-1]
        found = "Its records are now with the case." if any(_lookup(lookup, False)) else "Nothing was found."
        text = f"{_title(lookup)}. {found} Look-ups left: {observation.lookups_left}."
        yield Text(title="Last look-up", text=text, result=True)


def _records(observation: Observation) -> Iterator[Widget]:
    is_expert = observation.case_file is not None
    yield _transactions("Transactions", observation.transactions, is_expert)
    if observation.bank_holidays:
        yield Text(title="Bank holidays", text=", ".join(map(str, observation.bank_holidays)))
    if observation.case_file:
        yield from _case_file(observation.case_file)
    for lookup in observation.lookups:
        yield from list(_lookup(lookup, is_expert)) or [Text(title=_title(lookup), text="Nothing found.")]


def _title(lookup: Lookup) -> str:
    return f"{lookup.topic.replace('_', ' ').capitalize()}: {lookup.subject}"


def _table(title: str, columns: list[str], rows: Sequence[Sequence[object]]) -> Table:
    return Table(title=title, columns=columns, rows=[["" if cell is None else str(cell) for cell in r] for r in rows])


def _pickable(table: Table, targets: Sequence[str | None], meaning: str) -> Table:
    """Make the rows selectable as look-up targets. A target of None means that the row has nothing to look up."""
    if not any(targets):
        return table
    return table.model_copy(update={"field": "target_id", "keys": list(targets), "legend": {"Look-up": meaning}})


def _not_pickable(widget: Widget) -> Widget:
    if isinstance(widget, Table) and widget.field == "target_id":
        return widget.model_copy(update={"field": None, "legend": {}})
    return widget


def _transactions(title: str, transactions: Sequence[Transaction], is_expert: bool) -> Table:
    def target(each: Transaction) -> str | None:
        if each.kind.startswith("transfer"):
            return each.counterparty
        return each.id if is_expert and each.kind.startswith("wire") else None

    rows = [
        (
            t.id,
            f"{t.date:%a} {t.date}",
            f"{t.kind.replace('_', ' ')}\non {t.account}",
            amount(t),
            "\n".join(filter(None, [details(t), t.note and f"“{t.note}”"])),
        )
        for t in transactions
    ]
    table = _table(title, ["Id", "Date", "Kind", "Amount", "Details and note"], rows)
    meaning = "A transfer leads to the other account's history"
    meaning += ", and a wire to its message." if is_expert else ". Choose that topic too."
    return _pickable(table, [*map(target, transactions)], meaning)


def _regulations(title: str, rules: Sequence[Regulation]) -> Table:
    table = _table(title, ["Citation", "Title", "Text"], [(each.citation, each.title, each.text) for each in rules])
    return table.model_copy(update={"field": "regulation_citation"})


def _lookup(lookup: Lookup, is_expert: bool) -> Iterator[Widget]:
    title = _title(lookup)
    parties = [(each.id, each.name, each.role, each.country, each.birth_date) for each in lookup.parties]
    candidates = [
        (
            c.id,
            c.name,
            c.matched_name + " (weak alias)" * c.weak_alias,
            c.score,
            *map(", ".join, (c.birth_dates, c.countries)),
        )
        for c in lookup.candidates
    ]
    names = {each.id: each.name for each in lookup.parties}
    tables = [
        _pickable(
            _table(title, ["Id", "Name", "Role", "Country", "Born"], parties),
            [None if is_expert else each.id for each in lookup.parties],
            "A party can be screened, or its owners traced.",
        ),
        _notes(lookup.notes),
        _cash_reports(lookup.cash_reports),
        _table(title, ["Id", "Entry", "Hit on", "Name score", "Born", "Countries"], candidates),
        _stakes(lookup.stakes, names),
        _transactions(title, lookup.transactions, is_expert),
        _regulations(title, lookup.regulations),
        _table(title, ["Id", "Details"], [(each.id, sender_details(each)) for each in lookup.wire_messages]),
        _corrections(f"Corrections found with {lookup.subject}", lookup.corrections),
    ]
    yield from (table for table in tables if table.rows)
    if lookup.stakes:
        yield _owners(lookup.stakes, names)


def _case_file(file: CaseFile) -> Iterator[Widget]:
    names = {party: party for each in file.stakes for party in (each.owner, each.company)}
    names[file.customer_id] += " (the customer)"
    companies = {each.company for each in file.stakes}
    accounts = [
        (each.id, each.holder, each.kind.replace("_", " "), f"${each.daily_limit:,.2f}")
        for each in file.related_accounts
    ]
    yield Text(title="Exchange rates", text=rates(file))
    yield _owners(file.stakes, names)
    yield Text(title="Trusted sources, the most trusted first", text=", ".join(file.trusted_sources))
    tables = [
        _pickable(
            _stakes(file.stakes, names),
            [None if each.owner in companies else each.owner for each in file.stakes],
            "An owner with no owner of its own can be screened.",
        ),
        _pickable(
            _table("Related accounts", ["Id", "Holder", "Takes only", "Limit a business day"], accounts),
            [each.id for each in file.related_accounts],
            "An account leads to its history.",
        ),
        _cash_reports(file.cash_reports),
        _pickable(_notes(file.notes), [each.id for each in file.notes], "A note leads to its text."),
        _corrections("Corrections", file.corrections),
    ]
    yield from (table for table in tables if table.rows)


def _notes(notes: Sequence[FileNote]) -> Table:
    rows = [(each.id, each.text or "(takes a look-up)", ", ".join(each.about)) for each in notes]
    return _table("Staff notes", ["Id", "Note", "About"], rows)


def _cash_reports(reports: Sequence[CashReport]) -> Table:
    return _table("Cash reports filed", ["Id", "Business day"], [(each.id, each.business_day) for each in reports])


def _corrections(title: str, corrections: Sequence[Correction]) -> Table:
    rows = [(each.id, each.date, each.source, statement(each)) for each in corrections]
    return _table(title, ["Id", "Date", "Source", "Says"], rows)


def _stakes(stakes: Sequence[Stake], names: Mapping[str, str]) -> Table:
    rows = [(each.id, names[each.owner], f"{each.percent:g}%", names[each.company]) for each in stakes]
    return _table("Stakes", ["Id", "Owner", "Stake", "Company"], rows)


def _owners(stakes: Sequence[Stake], names: Mapping[str, str]) -> Graph:
    nodes = [Node(id=party, label=name) for party, name in names.items()]
    edges = [(each.owner, each.company) for each in stakes]
    return Graph(title="Who owns whom", nodes=nodes, edges=edges, legend={"arrow": "Owns a stake in."})
