"""Users' names as plain text in Markdown and LaTeX. Jinja does the same for HTML."""

import re
import unicodedata

_LATEX = {
    **{char: f"\\{char}" for char in "&%$#_{}"},
    **{char: f"{{{char}}}" for char in "[]*"},  # after a row's end they would be its options
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "†": r"\dag{}",
    "‡": r"\ddag{}",
    "–": "--",
    "−": "$-$",
}
_LATEX_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True)
)


def _one_line(text: str) -> str:
    return " ".join(text.split())


def markdown(text: str) -> str:
    escaped = re.sub(r"[\\`*_\[\]|~$#]", r"\\\g<0>", _one_line(text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;")


def latex(text: str) -> str:
    return "".join(map(_latex_character, _one_line(text)))


def _latex_character(char: str) -> str:
    """Any engine can set the result; a character that pdfLaTeX lacks becomes its code point."""
    if char in _LATEX or (char.isascii() and char.isprintable()):
        return _LATEX.get(char, char)
    match unicodedata.name(char, "").split(), list(unicodedata.normalize("NFKD", char)):
        case ["GREEK", "SMALL", "LETTER", letter], _ if letter != "OMICRON":
            return f"$\\{letter.lower().replace('lamda', 'lambda')}$"
        case _, [base] if base.isascii() and base.isalnum():  # such as a subscript
            return base
        case _, [base, accent] if base.isascii() and base.isalpha() and accent in _LATEX_ACCENTS:
            return f"\\{_LATEX_ACCENTS[accent]}{{{base}}}"
    return f"(U+{ord(char):04X})"
