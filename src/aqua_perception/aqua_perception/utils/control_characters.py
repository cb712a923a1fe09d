"""Protection of terminals and logs against control characters in file names, labels and messages."""

import re

# C0 and C1 controls, line separators, bidirectional overrides, and the surrogates that stand for invalid UTF-8.
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_control_characters(text: str) -> str:
    r"""Return `text` as one printable line, with each control character written as its escape sequence.

    Example:
        >>> print(escape_control_characters("\x1b[2J海\n.jpg"))
        \x1b[2J海\n.jpg
    """
    return _CONTROL_CHARACTER.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
