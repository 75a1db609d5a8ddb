"""The bank's policy for `expert`. It states every rule that the answers, rewards and look-up budget depend on."""

from envhost_aegis.matching.births import CIRCA_YEARS
from envhost_aegis.world.bank_policy import MEMOS
from envhost_aegis.world.flows import CYCLE_DAYS, PASSED_ON_PERCENT

RELATED_HOLDER_PERCENT = 20

POLICY = (
    "Records conflict. A correction (C-) replaces one value of a record. Disregard it if its source is not among the "
    "case's trusted sources, or if that same source has withdrawn it; no source can withdraw another's. Of the rest, "
    "the most trusted source prevails whatever the dates, and within one source the latest. If none is left, the "
    "record stands. Every clause below means the values as corrected.",
    "A look-up is REQUEST_INFO with one target_id, and needs no topic. An ultimate owner (P-) gives its identity and "
    "screening; another account (A-) its cash, and the transfers that it sent to accounts other than the one under "
    "review; a wire (T-) its sender's details; a staff note (N-) its text. Each comes with its own corrections, and "
    "changes nothing that was already shown. There are enough look-ups for all that could change the decision, but not "
    "for everything: first work out which cannot matter, whatever they would show.",
    "BLOCK, before any FLAG, if blocked parties hold 50% or more of the customer in total (cite the OFAC 50 Percent "
    "Rule). A listed party is blocked, and so is a company of which blocked parties hold 50% or more; its own stakes "
    "then count in full, and otherwise not at all. Only an ultimate owner (one in which no stake is shown) can be "
    "listed; everybody else is cleared, and shares that are not shown are the public's. Evidence: stakes that blocked "
    "parties hold directly in the customer, enough to reach 50%.",
    "A party is listed if its screening has an entry with a name score of 100, not on a weak alias, and neither its "
    "birth date nor its country contradicts that entry. Where an entry gives several, one must fit; where it gives "
    f"none, nothing is contradicted. 'Circa 1970' covers all of {1970 - CIRCA_YEARS} to {1970 + CIRCA_YEARS}.",
    "Cash and wires dated on a Saturday, a Sunday or a bank holiday count on the next business day. Other currencies "
    "count in dollars, at the case's rates.",
    "FLAG cash of more than $10,000 in one business day, in and out totalled apart, unless a cash report is filed for "
    "that day (cite 31 CFR 1010.311). Add the cash of each related account whose holder is the customer, or directly "
    f"holds {RELATED_HOLDER_PERCENT}% or more of the customer. No account exceeds its limit, and only related accounts "
    "have cash. Evidence: every transaction in that total.",
    "FLAG a wire without a real sender name, address and account, if that sender's wires in that business day total "
    "$3,000 or more (cite 31 CFR 1010.410). Evidence: the wire that lacks a detail.",
    "FLAG a round trip (cite 31 CFR 1020.320): a transfer out of at least $5,000 that is passed on through two or more "
    f"other accounts and is back within {CYCLE_DAYS} calendar days (a Monday's by the next Monday). Each later "
    f"transfer must be {PASSED_ON_PERCENT}% to 100% of the first, and dated no earlier than the one before it. "
    "Evidence: every transfer of the trip.",
    "FLAG the transactions that one staff note is about, if they total at least $5,000 and the note shows a purpose to "
    "evade the cash report (cite 31 CFR 1010.314) or a criminal source of the money (cite 31 CFR 1020.320). "
    "Evidence: those transactions.",
    "Nothing else calls for action, and at most one FLAG clause is met. In evidence, only the ids of transactions and "
    "stakes are marked, and one that has no part in the finding forfeits the marks for evidence.",
    MEMOS,
)
