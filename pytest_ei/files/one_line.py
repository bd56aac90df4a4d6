"""A name from the user's files, as text that no terminal or CI log acts on."""

import re

# GitHub Actions obeys a line that starts with "::". It and Azure obey "##[" anywhere.
_COMMAND = re.compile(r"^\s*:(?=:)|#(?=#(?:vso)?\[)")


def one_line(text: str) -> str:
    shown = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
    return _COMMAND.sub(lambda found: f"{found[0][:-1]}\\x{ord(found[0][-1]):x}", shown)
