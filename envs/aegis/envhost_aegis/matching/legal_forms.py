"""Removes legal forms, such as "ltd" and "gmbh", from a name in lower-case ASCII."""

import re

_PHRASES = (
    "(?:open |closed |public )?joint stock company",
    "(?:public |private )?limited (?:liability )?(?:company|partnership)",
    "private limited",
    "free zone (?:company|establishment)",
    "gesellschaft mit beschrae?nkter haftung",
    "(?:societe|sociedade?) anon[iy]m[ae]",
    "societe (?:a responsabilite limitee|par actions simplifiee)",
    "sociedad (?:de responsabilidad )?limitada",
    "societa (?:per azioni|a responsabilita limitata)",
    "societatea? cu raspundere limitata",
    "(?:sa|s de rl) de cv",
    "(?:besloten|naamloze) vennootschap",
    "obshchestvo s ogranichennoy otvetstvennostyu",
    "(?:otkrytoe |zakrytoe |publichnoe )?aktsionernoe obshchestvo",
    "tovarystvo z obmezhenoiu vidpovidalnistiu",
    "drustvo sa? ogranicenom odgovornoscu",
    "sp z ?o ?o",
    "spolka (?:z ograniczona odpowiedzialnoscia|akcyjna)",
    "spolecnost s rucenim omezenym",
    "korlatolt felelossegu tarsasag",
    "(?:uzdaroji )?akcine bendrove",
    "(?:anonim|limited|ltd) (?:sirketi|sti)",
    "(?:sendirian )?berhad",
    "perseroan terbatas",
    "kabushiki [gk]aisha",
    "(?:gu ?fen )?you ?xian (?:ze ?ren )?gong ?si",
)
_WORDS = (
    "ab|ag|aksjeselskap|aktiebolag|aktiengesellschaft|aktieselskab|anpartsselskab|ao|aps|bhd|bv|cia|cie|cjsc|co"
    "|company|corp|corporation|doo|eood|eurl|fz|fzc|fzco|fze|gmbh|inc|incorporated|jsc|kft|kg|kgaa|limitada|limited"
    "|llc|llp|lp|ltd|ltda|nv|oao|ojsc|ood|ooo|osakeyhtio|oy|oyj|pao|pjsc|plc|pte|pty|pvt|sa|sarl|sas|sdn|sia|spa|srl"
    "|sro|tbk|tov|uab|wll|zao|zrt"
)
_AT_AN_END = "^(?:pt|too) | (?:ad|as|asa|kk|ou|se|sl)$"
"""Legal forms that are also initials or syllables. They count only at the start or end of a name."""

_FORM = re.compile(rf"\b(?:{'|'.join(_PHRASES)}|{_WORDS})\b|{_AT_AN_END}")


def without_legal_form(words: str) -> str:
    """Return `words` without its legal form. The words must be separated by single spaces."""
    return _FORM.sub(" ", words)
