"""The syntax of `${{ }}` expressions. Names are folded to lower case, so two spellings of one expression are equal."""

import functools
import re
from typing import NamedTuple

MAX_DEPTH = 50  # GitHub's own limit
MAX_LENGTH = 21_000  # also GitHub's limit

_TOKEN = re.compile(
    r"""\s*(?:
      (?P<name>[A-Za-z_][\w-]*)
    | (?P<string>'(?>[^']|'')*+')
    | (?P<number>-?(?:0x[0-9a-fA-F]+|(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE]-?\d+)?)(?!\w))
    | (?P<mark>}}|&&|\|\||[<>=!]=|[()\[\].,!<>*])
    | (?P<other>[\w]+|\S|$)
    )""",
    re.VERBOSE | re.ASCII,
)
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")


class ExpressionError(ValueError):
    """The expression does not parse, or is not valid in its position."""


class Expr(NamedTuple):
    """A node. `op` is an operator, or null, bool, number, string, context, property, index, each (`.*`) or call."""

    op: str
    text: str = ""
    args: tuple["Expr", ...] = ()

    def __str__(self) -> str:
        args = [f"({arg})" if arg.op in ("&&", "||", *_COMPARISONS) else str(arg) for arg in self.args]
        match self.op:
            case "string":
                return "'" + self.text.replace("'", "''") + "'"
            case "property":
                return f"{args[0]}.{self.text}"
            case "index":
                return f"{args[0]}[{args[1]}]"
            case "each":
                return f"{args[0]}.*"
            case "call":
                return f"{self.text}({', '.join(args)})"
            case "!":
                return f"!{args[0]}"
        return f" {self.op} ".join(args) if args else self.text


Template = tuple[str | Expr, ...]


def template(text: str) -> Template:
    """Splits a value into its literal pieces and its expressions."""
    return _split_cached(text) if len(text) < 500 else _split(text)


def condition(text: str) -> Template:
    """Like `template`, but for an `if`, where the braces are optional."""
    return template(text if "${{" in text else "${{ " + text + " }}")


def _split(text: str) -> Template:
    parts: list[str | Expr] = []
    position = 0
    while (start := text.find("${{", position)) >= 0:
        parser = _Parser(text, start + 3)
        parts += [text[position:start], parser.whole()]
        position = parser.position
    return tuple(part for part in (*parts, text[position:]) if part)


_split_cached = functools.lru_cache(maxsize=2048)(_split)


class _Parser:
    def __init__(self, text: str, position: int) -> None:
        self.text, self.position, self.limit = text, position, position + MAX_LENGTH
        self.kind = self.token = ""
        self.advance()

    def advance(self) -> str:
        found = _TOKEN.match(self.text, self.position)
        assert found and found.lastgroup
        previous, self.kind, self.token = self.token, found.lastgroup, found[found.lastgroup]
        self.position = found.end()
        if self.position > self.limit:
            raise ExpressionError(f"expression is longer than {MAX_LENGTH} characters")
        if self.kind == "other":
            raise ExpressionError(_bad_character(self.token))
        return previous

    def unexpected(self, wanted: str) -> ExpressionError:
        what = "end of input" if self.token == "}}" else f'token "{self.token}"'
        return ExpressionError(f"unexpected {what} while parsing expression. expecting {wanted}")

    def expect(self, token: str) -> None:
        if self.token != token:
            raise self.unexpected(f'"{token}"')
        self.advance()

    def whole(self) -> Expr:
        node = self.logical(0)
        if self.token != "}}":
            raise self.unexpected('an operator or "}}"')
        return node

    def logical(self, depth: int, op: str = "||") -> Expr:
        operands: list[Expr] = []
        while True:
            operand = self.logical(depth, "&&") if op == "||" else self.comparison(depth)
            operands += operand.args if operand.op == op else [operand]
            if self.token != op:
                return Expr(op, args=tuple(operands)) if len(operands) > 1 else operand
            self.advance()

    def comparison(self, depth: int) -> Expr:
        left = self.operand(depth)
        if self.token in _COMPARISONS:
            return Expr(self.advance(), args=(left, self.comparison(_deeper(depth))))
        return left

    def operand(self, depth: int) -> Expr:
        if self.token == "!":
            return Expr(self.advance(), args=(self.operand(_deeper(depth)),))
        node = self.primary(depth)
        while self.token in (".", "["):
            depth = _deeper(depth)
            node = self.member(node) if self.advance() == "." else self.index(node, depth)
        return node

    def member(self, owner: Expr) -> Expr:
        if self.kind != "name" and self.token != "*":
            raise self.unexpected('a property name or "*"')
        name = self.advance().lower()
        return Expr("each", args=(owner,)) if name == "*" else Expr("property", name, (owner,))

    def index(self, owner: Expr, depth: int) -> Expr:
        key = self.logical(depth)
        self.expect("]")
        if key.op == "string" and re.fullmatch(r"[A-Za-z_][\w-]*", key.text):
            return Expr("property", key.text.lower(), (owner,))
        return Expr("index", args=(owner, key))

    def primary(self, depth: int) -> Expr:
        if self.kind == "string":
            return Expr("string", self.advance()[1:-1].replace("''", "'"))
        if self.kind == "number":
            return Expr("number", self.advance())
        if self.kind == "name":
            name = self.advance()
            if self.token == "(":
                return Expr("call", name.lower(), self.arguments(_deeper(depth)))
            return Expr({"null": "null", "true": "bool", "false": "bool"}.get(name, "context"), name.lower())
        if self.token != "(":
            raise self.unexpected('a variable, function call, literal or "("')
        self.advance()
        node = self.logical(_deeper(depth))
        self.expect(")")
        return node

    def arguments(self, depth: int) -> tuple[Expr, ...]:
        self.advance()
        args = [] if self.token == ")" else [self.logical(depth)]
        while self.token == ",":
            self.advance()
            args.append(self.logical(depth))
        self.expect(")")
        return tuple(args)


def _deeper(depth: int) -> int:
    if depth >= MAX_DEPTH:
        raise ExpressionError(f"expression is nested deeper than {MAX_DEPTH} levels")
    return depth + 1


def _bad_character(token: str) -> str:
    if not token:
        return 'unexpected EOF while lexing expression. is the closing "}}" missing?'
    hints = {
        '"': "only single quotes are available for string delimiter",
        "'": "the string is never closed",
        "}": 'an expression ends with "}}"',
        "=": 'equality is written "=="',
        "&": '"and" is written "&&"',
        "|": '"or" is written "||"',
    }
    return f"got unexpected character '{token[:20]}' while lexing expression. {hints.get(token, '')}".rstrip(". ")
