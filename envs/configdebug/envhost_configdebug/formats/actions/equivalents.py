"""Equivalent spellings that `meaning` does not normalise: expressions, defaults, and writes to GitHub's files."""

import re
from collections.abc import Hashable

from envhost_configdebug.common.base import Path
from envhost_configdebug.common.equivalence import NormalForm, Values
from envhost_configdebug.formats.actions.syntax.expression import Expr, ExpressionError, template

_DEFAULTS = {"continue-on-error": "false", "required": "false", "cancel-in-progress": "false", "fail-fast": "true"}
_OPPOSITES = {"==": "!=", "!=": "=="}
_STATUS_CALL = re.compile(r"\b(?:always|cancelled|failure)\(\)|!success")
_APPEND = re.compile(r"""(?:>>|\| tee -a) *("?)\$\{?(GITHUB_[A-Z_]+)\}?\1""")
_QUOTED_PAIR = re.compile(r"""echo "([\w-]+=(?>[\w./:-]|\$\w|\$\([^"()\n]*\))*+)"(?= >>)""")


def normal_form(original: Values) -> NormalForm:
    return _normal


def _normal(path: Path, value: Hashable) -> tuple[Path, Hashable] | None:
    if not path or not isinstance(value, str):
        return path, value
    text = value
    if "${{" in text:
        try:
            text = "".join(_written(part, is_condition=path[-1] == "if") for part in template(text))
        except ExpressionError:
            return path, value
    if path[-1] == "run":
        text = _QUOTED_PAIR.sub(r"echo \1", re.sub(r"(?<=\S)>> \$GITHUB_", r" \g<0>", _APPEND.sub(r">> $\2", text)))
    is_default = text == _DEFAULTS.get(str(path[-1])) or (path[-1], text) == ("if", "${{ success() }}")
    return None if is_default and not {"with", "env", "matrix"} & {*path} else (path, text)


def _written(part: str | Expr, is_condition: bool) -> str:
    if isinstance(part, str):
        return part
    if part.op in ("bool", "number", "string") and not is_condition:
        return part.text
    if is_condition and part.op == "&&" and not _STATUS_CALL.search(str(part)):
        rest = tuple(each for each in part.args if str(each) != "success()") or part.args[:1]
        part = rest[0] if len(rest) == 1 else part._replace(args=rest)
    return f"${{{{ {_simplified(part, is_condition)} }}}}"


def _simplified(node: Expr, is_condition: bool) -> Expr:
    """Normalises an expression.

    `&&` and `||` return one of their operands, so they are reordered only in a condition.
    """
    if node.op == "property" and str(node) == "secrets.github_token":
        return Expr("property", "token", (Expr("context", "github"),))
    args = [_simplified(each, node.op == "!" or (is_condition and node.op in ("&&", "||"))) for each in node.args]
    if node.op == "!" and args[0].op in _OPPOSITES:
        return args[0]._replace(op=_OPPOSITES[args[0].op])
    if node.op in _OPPOSITES or (is_condition and node.op in ("&&", "||")):
        args.sort(key=str)
    return node._replace(args=tuple(args))
