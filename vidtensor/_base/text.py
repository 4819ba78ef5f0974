"""Names that come from users' files, made safe to show."""

import re

# Control characters, those that reorder or break a line, and those that neither UTF-8 nor XML can hold.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Escapes whatever a terminal would act on, as a Python string would."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)
