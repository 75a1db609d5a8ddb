"""Answers REQUEST_INFO from a case's records. `queue` keeps count of the look-ups that are left."""

from envhost_aegis.cases.case import Case
from envhost_aegis.models import Action, Lookup, Request, Topic
from envhost_aegis.world.regulations import REGULATIONS, retrieve


class Mistake(Exception):
    """A look-up cannot be answered. The message is the agent's feedback."""


def target_of(case: Case, action: Action) -> str:
    """Return the id that an action targets. The customer's id means the account under review."""
    target = (action.target_id or "").strip().upper()
    return case.account.target_id if target in ("", case.customer.id) else target


def make_request(case: Case, action: Action) -> Request:
    """Convert an action to a look-up request. Raises `Mistake` if the request cannot be answered."""
    topic, query, target = action.topic or "customer_file", (action.query or "").strip(), target_of(case, action)
    if case.file and topic != "regulation":
        return _expert_request(case, topic, target, query)
    names = {each.id: each.name for each in case.facts.parties} | {case.account.target_id: case.customer.name}
    accounts = {account for each in case.facts.transactions for account in (each.account, each.counterparty)}
    if target not in names and not (topic == "history" and target in accounts):
        raise Mistake(f"This case has no {topic} for {action.target_id!r}. Leave out target_id to mean the account.")
    if topic == "screening":
        return _screening(case, query or names[target])
    if topic == "regulation" and not query:
        raise Mistake("A regulation look-up needs a query: keywords or a citation.")
    return Request(topic=topic, subject=query if topic == "regulation" else target)


def _expert_request(case: Case, topic: Topic, target: str, query: str) -> Request:
    """Build a request for `expert`, where an id alone identifies the look-up. The id may be given as the query."""
    if target == case.account.target_id and query:
        if topic == "screening" and query.upper() not in case.lookup_results:
            return _screening(case, query)
        target = query.upper()
    if target in case.lookup_results:
        found = case.lookup_results[target]
        hits = case.watchlist.search(found.parties[0].name) if found.parties else ()
        return Request(topic=found.topic, subject=target, hits=hits)
    elsewhere = (each for found in case.lookup_results.values() for each in found.transactions)
    if any(each.counterparty == target for each in (*case.facts.transactions, *elsewhere)):
        return Request(topic="history", subject=target)
    raise Mistake(
        f"There is nothing more to look up on {target!r}. "
        "As target_id, give an ultimate owner, another account, a wire or a staff note."
    )


def whole_file(case: Case) -> tuple[Request, ...]:
    """Return the look-ups that are shown at the start if the agent may make none, as in `triage`."""
    account = case.account.target_id
    owners = (Request(topic="ownership", subject=account),) if case.facts.stakes else ()
    screened = [each for each in case.facts.parties if each.role == "owner"] or [case.customer]
    return (
        Request(topic="customer_file", subject=account),
        *owners,
        *(_screening(case, each.name) for each in screened),
    )


def answer(case: Case, request: Request) -> Lookup:
    """Return the result of a look-up."""
    topic, subject, facts = request.topic, request.subject, case.facts
    whole_account = subject == case.account.target_id
    if topic == "screening":
        found = case.lookup_results.get(subject) or Lookup(topic=topic, subject=subject)
        return found.model_copy(update={"candidates": tuple(map(case.watchlist.candidate, request.hits))})
    if topic == "regulation":
        return Lookup(topic=topic, subject=subject, regulations=tuple(REGULATIONS[each] for each in retrieve(subject)))
    if case.file:
        return case.lookup_results.get(subject) or Lookup(topic=topic, subject=subject)
    if topic == "ownership":
        return _ownership(case, subject, case.customer.id if whole_account else subject)
    if topic == "history":
        elsewhere = (each for each in facts.transactions if each.account != case.account.target_id)
        linked = tuple(each for each in elsewhere if whole_account or subject in (each.account, each.counterparty))
        return Lookup(topic=topic, subject=subject, transactions=linked)
    if not whole_account:
        return Lookup(topic=topic, subject=subject, parties=tuple(each for each in facts.parties if each.id == subject))
    parties = tuple(each for each in facts.parties if each.role != "owner")
    return Lookup(topic=topic, subject=subject, parties=parties, notes=facts.notes, cash_reports=facts.cash_reports)


def _screening(case: Case, name: str) -> Request:
    return Request(topic="screening", subject=name, hits=case.watchlist.search(name))


def _ownership(case: Case, subject: str, company: str) -> Lookup:
    """Return all direct and indirect stakes in `company`, with their parties."""
    above = {company}
    while owners := {each.owner for each in case.facts.stakes if each.company in above} - above:
        above |= owners
    return Lookup(
        topic="ownership",
        subject=subject,
        parties=tuple(each for each in case.facts.parties if each.id in above),
        stakes=tuple(each for each in case.facts.stakes if each.company in above),
    )
