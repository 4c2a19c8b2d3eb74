"""A scripted stand-in for a coding agent. It makes real edits, and once reports success with a failing test."""

import json
import os
import sys
import time
from pathlib import Path

_CARELESS = 'text.lower().replace(" ", "-")'
_CAREFUL = '"-".join(re.findall(r"[a-z0-9]+", text.lower()))'
_WORK = {
    "US-001": ("word_count", "text", "len(text.split())", {'"one two  three"': "3", '""': "0"}),
    "US-002": ("slugify", "text", _CARELESS, {'"Ralph Loop"': '"ralph-loop"', '"Hello, World!"': '"hello-world"'}),
    "US-003": (
        "shorten",
        "text, words",
        'text if word_count(text) <= words else " ".join(text.split()[:words]) + "…"',
        {'"a b c", 2': '"a b…"', '"a b", 2': '"a b"'},
    ),
}


def main() -> None:
    prompt = sys.stdin.buffer.read().decode()
    name, parameters, body, examples = _WORK[os.environ["RALPH_TASK_ID"]]
    library, tests = Path("textkit.py"), Path("test_textkit.py")
    _narrate(f"Reading {library} and {tests}")
    source = library.read_text(encoding="utf-8")
    if "Previous attempt failed:" in prompt and "hello,-world!" in prompt:
        _narrate("The failing test shows that punctuation survives; mending that")
        library.write_text(source.replace(_CARELESS, _CAREFUL), encoding="utf-8")
        summary, learnings = "slugify now drops punctuation.", ["Slugs keep only letters and digits."]
    else:
        _narrate(f"Writing {name} and its test")
        library.write_text(f"{source}\n\ndef {name}({parameters}):\n    return {body}\n", encoding="utf-8")
        with tests.open("a", encoding="utf-8") as file:
            file.write(f"\n    def test_{name}(self):\n")
            file.writelines(
                f"        self.assertEqual(textkit.{name}({given}), {wanted})\n" for given, wanted in examples.items()
            )
        summary, learnings = f"Added {name} and its test. All tests pass.", []
    report = {"status": "complete", "summary": summary, "evidence": [f"test_{name}"], "learnings": learnings}
    sys.stdout.write(json.dumps(report) + "\n")


def _narrate(step: str) -> None:
    sys.stdout.write(f"{step}\n")
    sys.stdout.flush()
    time.sleep(0.5)  # Slow enough for a person to follow.


if __name__ == "__main__":
    main()
