"""The functions from which packages are generated, and the possible bugs of each function."""

from dataclasses import dataclass

SIZES = range(3, 10)
"""The numbers that can replace the placeholder `<N>` in a function."""


@dataclass(frozen=True)
class Function:
    """A function whose docstring specifies it completely. A bug is a piece of the body and its wrong replacement."""

    module: str
    signature: str
    docstring: str
    body: list[str]
    bugs: list[tuple[str, str]]

    @property
    def name(self) -> str:
        return self.signature.partition("(")[0]

    def source(self, size: int, bug: tuple[str, str] | None = None) -> str:
        body = "".join(f"    {line}\n" for line in self.body)
        body = body.replace(*bug) if bug else body
        return f'def {self.signature}:\n    """{self.docstring}"""\n{body}'.replace("<N>", str(size))


FUNCTIONS = [
    Function(
        "words",
        "shorten(text)",
        "Cut a text that is over <N> characters to that length, of which the last is a ~.",
        ["if len(text) <= <N>:", "    return text", 'return text[: <N> - 1] + "~"'],
        [("<= <N>", "< <N>"), ("<N> - 1", "<N>"), ("[: <N> - 1]", "[1 - <N> :]")],
    ),
    Function(
        "words",
        "long_words(text)",
        "The different words of at least <N> letters, in lower case, as a sorted list.",
        ["found = {word for word in text.lower().split() if len(word) >= <N>}", "return sorted(found)"],
        [(">=", ">"), (".lower()", ""), ("sorted(found)", "sorted(found, reverse=True)")],
    ),
    Function(
        "words",
        "shift(text)",
        "Move each lower-case letter <N> places on, from z round to a. Other characters stay.",
        [
            "moved = [chr((ord(each) - 97 + <N>) % 26 + 97) if each.islower() else each for each in text]",
            'return "".join(moved)',
        ],
        [("% 26", "% 25"), ("+ <N>", "- <N>"), ("islower", "isalpha")],
    ),
    Function(
        "words",
        "mask(text)",
        "Replace each character but the last <N> with a *.",
        ["hidden = max(len(text) - <N>, 0)", 'return "*" * hidden + text[hidden:]'],
        [("max(len(text) - <N>, 0)", "len(text) - <N>"), ("[hidden:]", "[:<N>]"), (", 0)", ", 1)")],
    ),
    Function(
        "series",
        "moving_sums(values)",
        "The list of the sums of every <N> values in a row.",
        ["starts = range(len(values) - <N> + 1)", "return [sum(values[at : at + <N>]) for at in starts]"],
        [(" + 1)", ")"), ("at + <N>", "at + <N> - 1"), ("range(", "range(1, ")],
    ),
    Function(
        "series",
        "largest(values)",
        "The list of the <N> largest values, or of all if there are fewer, largest first. Repeats count.",
        ["ranked = sorted(values, reverse=True)", "return ranked[:<N>]"],
        [("(values,", "(set(values),"), ("[:<N>]", "[-<N>:]"), ("reverse=", "key=abs, reverse=")],
    ),
    Function(
        "series",
        "longest_run(values)",
        "The length of the longest unbroken run of values over <N>.",
        [
            "best = run = 0",
            "for value in values:",
            "    run = run + 1 if value > <N> else 0",
            "    best = max(best, run)",
            "return best",
        ],
        [("else 0", "else run"), ("value >", "value >="), ("return best", "return run")],
    ),
    Function(
        "series",
        "rotate(values)",
        "The list after its first value has been moved to the end <N> times. An empty list stays empty.",
        ["cut = <N> % len(values) if values else 0", "return values[cut:] + values[:cut]"],
        [(" if values else 0", ""), (" % len(values)", ""), ("cut = <N>", "cut = -<N>")],
    ),
    Function(
        "series",
        "batches(values)",
        "The values in lists of <N>. The last list may be shorter, but is never empty.",
        ["return [values[at : at + <N>] for at in range(0, len(values), <N>)]"],
        [("len(values),", "len(values) + 1,"), ("len(values),", "len(values) - 1,"), (", <N>)]", ")]")],
    ),
    Function(
        "counting",
        "pages(number)",
        "How many pages this number of lines needs, at <N> lines to a page.",
        ["full, rest = divmod(number, <N>)", "return full + (1 if rest else 0)"],
        [("(1 if rest else 0)", "1"), ("if rest", "if rest > 1"), ("full, rest", "rest, full")],
    ),
    Function(
        "counting",
        "digits(number)",
        "The list of a number's digits in base <N>, the most significant first. Zero has one digit.",
        [
            "found = []",
            "while number > 0:",
            "    number, digit = divmod(number, <N>)",
            "    found.insert(0, digit)",
            "return found or [0]",
        ],
        [("insert(0, ", "append("), (" or [0]", ""), ("number > 0", "number > 1")],
    ),
    Function(
        "counting",
        "nearest(number)",
        "The multiple of <N> that is nearest to a whole number. Of two that are as near, it is the larger.",
        ["below = number - number % <N>", "return below + <N> if 2 * (number - below) >= <N> else below"],
        [("2 * ", ""), ("below + <N>", "below + 1"), (">= <N>", "> <N> + 1")],
    ),
]
