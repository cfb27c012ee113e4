"""Keeping users' names and ids as text, in formats that would otherwise run or interpret them."""

import re

_FORMULA = re.compile(r"(?!-\d+(\.\d+)?\Z)(\s*[=+\-@＝＋－＠]|[\t\r])")
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}"} | {
    c: "\\" + c for c in "&%$#_{}"
}


def for_spreadsheet(text: str) -> str:
    """An apostrophe before anything that a spreadsheet would take for a formula. A negative number is not one."""
    return "'" + text if _FORMULA.match(text) else text


def for_terminal(text: str) -> str:
    """One line, without control characters."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def for_markdown(text: str) -> str:
    escaped = re.sub(r"([\\`*_\[\]|#$~!])", r"\\\1", for_terminal(text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def for_latex(text: str) -> str:
    return for_terminal(text).translate(str.maketrans(_LATEX))
