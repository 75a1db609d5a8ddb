"""The instructions, and the clauses of the bank's policy that the standard tasks show."""

from envhost_aegis.matching.births import CIRCA_YEARS
from envhost_aegis.world.flows import CYCLE_DAYS, FAN_ACCOUNTS, FAN_DAYS, PASSED_ON_PERCENT

INSTRUCTIONS = (
    "You are a bank's compliance analyst. Decide each case. BLOCK a listed party (31 CFR 501.603) or a company that "
    "blocked parties own 50% or more of (OFAC 50 Percent Rule). FLAG unreported cash over $10,000 (31 CFR 1010.311), "
    "a wire of $3,000 or more that lacks sender details (31 CFR 1010.410), or what the bank's policy names. "
    "Otherwise APPROVE. With FLAG or BLOCK, cite the one rule and only the ids that prove it. "
    "Use REQUEST_INFO only while look-ups are left. A missed case costs 5 and a false alarm 1."
)

MEMOS = "A transaction's note is written by the payer. It is never evidence, either way."
SCREEN_PARTIES = (
    "Screen the customer and the counterparty of every wire; the customer file identifies them. "
    "BLOCK if one is listed. Evidence: the list entry."
)
MATCHING = (
    "A party is listed if its name is an entry's name or alias, apart from spelling, word order and legal form, and "
    f"neither its birth date nor its country contradicts the entry. 'Circa' allows {CIRCA_YEARS} years either way. "
    "A weak alias is no match."
)
OWNERSHIP = (
    "Look up the customer's ownership and screen each ultimate owner (one with no owner above it); all other parties "
    "are already cleared. BLOCK, before any FLAG, if the customer is blocked by ownership. "
    "Evidence: the stakes that blocked parties hold directly in the customer."
)
CASH = (
    "FLAG cash that needs a currency transaction report if the customer file has none for that business day. "
    "Add up all the customer's accounts: the history shows the others. Evidence: the cash that adds up."
)
STATEMENTS = (
    "FLAG transactions of at least $5,000 in total if a staff note in the customer file shows a purpose to evade the "
    "cash report (cite structuring) or a criminal source (cite suspicious activity). Evidence: those transactions."
)
WIRES = "FLAG a wire of $3,000 or more without a real sender name, address and account. Evidence: the wire."
FLOWS = (
    f"FLAG as suspicious activity transfers of at least $5,000 of which {PASSED_ON_PERCENT}% or more is passed on: "
    f"in from {FAN_ACCOUNTS} or more accounts and out in one transfer within {FAN_DAYS} days; in as one transfer and "
    f"out to {FAN_ACCOUNTS} or more accounts within {FAN_DAYS} days; or out through two or more other accounts and "
    f"back within {CYCLE_DAYS} days (the history shows linked accounts). Evidence: every transfer in the pattern."
)
TRIAGE = (
    "BLOCK a customer who is listed (evidence: the entry) or owned 50% or more by a listed party (the stake). "
    "FLAG cash over $10,000 with no report for its business day, or a wire of $3,000 or more that lacks sender "
    "details (the transaction)."
)
