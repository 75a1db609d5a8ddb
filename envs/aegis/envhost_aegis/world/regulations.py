"""The texts of the rules, a keyword search over them, and a parser for citations."""

import re

from anyascii import anyascii

from envhost_aegis.world.records import Regulation

CASH_REPORT = Regulation(
    citation="31 CFR 1010.311",
    title="Currency transaction reports (CTR)",
    text="A report is due for cash of more than $10,000 by or for one person in one business day, over all branches "
    "(aggregation, 1010.313). Cash in and cash out are totalled apart. Weekend and holiday deposits count on the "
    "next business day.",
)
STRUCTURING = Regulation(
    citation="31 CFR 1010.314",
    title="Structuring",
    text="Nobody may split or limit cash with the purpose to evade a currency transaction report (also 31 USC 5324). "
    "Amounts near $10,000 do not show that purpose by themselves.",
)
SUSPICIOUS_ACTIVITY = Regulation(
    citation="31 CFR 1020.320",
    title="Suspicious activity reports (SAR)",
    text="A bank reports activity of at least $5,000 that it has reason to suspect: proceeds of crime, money "
    "laundering, or a flow of funds with no apparent lawful purpose.",
)
FUNDS_TRANSFER = Regulation(
    citation="31 CFR 1010.410",
    title="Funds transfers (the travel rule)",
    text="A wire of $3,000 or more must carry the sender's name, address and account.",
)
LISTED_PARTY = Regulation(
    citation="31 CFR 501.603",
    title="Blocked property of a party on the OFAC sanctions list (SDN)",
    text="A bank blocks the property of a listed party and reports it. A screening hit on a name is only a "
    "candidate: compare the birth date and country before calling it a match.",
)
FIFTY_PERCENT = Regulation(
    citation="OFAC 50 Percent Rule",
    title="Ownership by blocked parties (FAQs 398 and 401)",
    text="A company owned 50% or more, in total, by blocked parties is blocked. Stakes add and pass through blocked "
    "owners; they are never multiplied. Control alone does not block.",
)
WEAK_ALIAS = Regulation(
    citation="OFAC FAQ 124",
    title="Weak aliases",
    text="A weak alias only corroborates a sanctions match that rests on other information.",
)
NEVER_DECIDING = (
    Regulation(
        citation="31 CFR 1010.340",
        title="Currency carried across the border",
        text="Whoever carries or ships more than $10,000 in currency into or out of the country reports it.",
    ),
    Regulation(
        citation="31 CFR 1010.350",
        title="Foreign financial accounts",
        text="A US person with an interest in foreign accounts above a set total reports them each year.",
    ),
    Regulation(
        citation="31 CFR 1010.415",
        title="Monetary instruments",
        text="A bank keeps a record when it sells cashier's checks or money orders for $3,000 to $10,000 in cash.",
    ),
)
DECIDING = (CASH_REPORT, STRUCTURING, SUSPICIOUS_ACTIVITY, FUNDS_TRANSFER, LISTED_PARTY, FIFTY_PERCENT)
REGULATIONS = (*DECIDING, WEAK_ALIAS, *NEVER_DECIDING)

_NUMBERS = {
    **{rule.citation.split()[-1]: rule for rule in REGULATIONS if "CFR" in rule.citation},
    "1010.313": CASH_REPORT,
    "1020.311": CASH_REPORT,
    "1020.313": CASH_REPORT,
    "5313": CASH_REPORT,
    "1020.314": STRUCTURING,
    "5324": STRUCTURING,
    "5318": SUSPICIOUS_ACTIVITY,
    "1020.410": FUNDS_TRANSFER,
    "398": FIFTY_PERCENT,
    "401": FIFTY_PERCENT,
    "124": WEAK_ALIAS,
}
_NUMBER = re.compile(r"(?<![\d$])(?:(?:10[12]\d|5\d\d)\.\d{3,4}|53\d\d|(?<!\d,)(?:398|401|124))(?!\d)")
_FIFTY_PERCENT = re.compile(r"(?<!\d)(?:50|fifty)[ -]*(?:%|per ?cent)")
_TITLES = {
    CASH_REPORT: re.compile(r"\bctrs?\b|currency transaction report"),
    STRUCTURING: re.compile(r"structuring"),
    SUSPICIOUS_ACTIVITY: re.compile(r"\bsars?\b|suspicious activity"),
    FUNDS_TRANSFER: re.compile(r"travel rule|funds transfer"),
    LISTED_PARTY: re.compile(r"\bofac\b|\bsdn\b|sanctions list|specially designated"),
    WEAK_ALIAS: re.compile(r"weak alias"),
}


def cited(text: str) -> set[str]:
    """Return the standard citations of the rules that `text` cites. An unknown section number is returned as it is.

    A rule's common name counts only if the text has no formal citation. Otherwise an explanation such as "31 USC 5324
    (evading a CTR)" would count as two citations.
    """
    plain = " ".join(anyascii(text).lower().split())
    found = {_NUMBERS[number].citation if number in _NUMBERS else number for number in _NUMBER.findall(plain)}
    if _FIFTY_PERCENT.search(plain):
        found.add(FIFTY_PERCENT.citation)
    return found or {rule.citation for rule, title in _TITLES.items() if title.search(plain)}


def _stems(text: str) -> set[str]:
    return {word[:5] for word in re.findall(r"[a-z0-9]{3,}", text.lower())} - {"the", "and", "for", "cfr", "rule"}


_STEMS = [(_stems(rule.title), _stems(rule.text)) for rule in REGULATIONS]


def retrieve(query: str, limit: int = 3) -> list[int]:
    """Return the indexes in `REGULATIONS` of the best matches for `query`: cited rules first, then by shared words."""
    citations, words = cited(query), _stems(query)
    scores = [
        100 * (rule.citation in citations) + 2 * len(words & title) + len(words & text)
        for rule, (title, text) in zip(REGULATIONS, _STEMS, strict=True)
    ]
    return sorted((place for place, score in enumerate(scores) if score), key=lambda place: -scores[place])[:limit]
