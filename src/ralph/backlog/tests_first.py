"""Recognising a task that is meant to end with a failing test, and so cannot pass the checks by itself."""

import re

_FAILING_TEST = re.compile(
    r"""(?xi)
    \b(add|write|create)\b(\W+(?!for\b|to\b|that\b)\w+){0,3}\W+(failing|red)\b(\W+\w+){0,8}?\W+(test|spec|suite)
    | \btests?\b(\W+\w+){0,3}\W+(must|should|will|to)\s+fail\b(?!\s+(if|when|on|with|for|unless)\b)
    | \b(ensure|verify|confirm|see|watch)\s+(that\s+)?(they|them|(the\s+)?(new\s+)?tests?)\s+fails?\b(?!\s+(if|when)\b)
    | \b(must|should|to)\s+fail\s+(first|at\s+first|initially|until|for\s+now|before\s+implement)
    | (?-i:(MUST|must|should)\ FAIL\b | [\[(]RED[\])] | ^\W*RED\b)
    """
)
_ALSO_MAKES_IT_PASS = re.compile(r"\b(then|and)\s+(fix|implement|make)\b", re.I)
_MOST_CHARS = 2000


def asks_for_failing_test(text: str) -> bool:
    return bool(_FAILING_TEST.search(text := text[:_MOST_CHARS])) and not _ALSO_MAKES_IT_PASS.search(text)
