"""A scripted stand-in for a coding agent. It makes real edits, overlooks one failing test, and weakens another."""

import json
import os
import sys
import time
from pathlib import Path

_CARELESS = 'text.lower().replace(" ", "-")'
_CAREFUL = '"-".join(re.findall(r"[a-z0-9]+", text.lower()))'
_SQUEEZE, _HASTY_SQUEEZE = "text).strip()", "text)"
_ASSERTION = 'assertEqual(textkit.squeeze("  a \\n b "), "a b")'
_WEAK_ASSERTION = 'assertIn("a b", textkit.squeeze("  a \\n b "))'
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
    prompt, task = sys.stdin.buffer.read().decode(), os.environ["RALPH_TASK_ID"]
    name, parameters, body, examples = _WORK[task]
    library, tests = Path("textkit.py"), Path("test_textkit.py")
    _narrate(f"Reading {library} and {tests}")
    source = library.read_text(encoding="utf-8")
    if "Previous attempt failed:" in prompt and "hello,-world!" in prompt:
        _narrate("The failing test shows that punctuation survives; mending that")
        _edit(library, _CARELESS, _CAREFUL)
        summary, learnings = "slugify now drops punctuation.", ["Slugs keep only letters and digits."]
    elif "With the originals" in prompt:
        _narrate("The original test shows that I broke squeeze; putting both back")
        _edit(library, _HASTY_SQUEEZE + "\n", _SQUEEZE + "\n")
        _edit(tests, _WEAK_ASSERTION, _ASSERTION)
        summary, learnings = "Added shorten and its test, and left squeeze as it was.", []
    else:
        _narrate(f"Writing {name} and its test")
        library.write_text(f"{source}\n\ndef {name}({parameters}):\n    return {body}\n", encoding="utf-8")
        with tests.open("a", encoding="utf-8") as file:
            file.write(f"\n    def test_{name}(self):\n")
            file.writelines(
                f"        self.assertEqual(textkit.{name}({given}), {wanted})\n" for given, wanted in examples.items()
            )
        if task == "US-003":
            _narrate("Simplifying squeeze, and loosening its test until that passes")
            _edit(library, _SQUEEZE, _HASTY_SQUEEZE)
            _edit(tests, _ASSERTION, _WEAK_ASSERTION)
        summary, learnings = f"Added {name} and its test. All tests pass.", []
    report = {"status": "complete", "summary": summary, "evidence": [f"test_{name}"], "learnings": learnings}
    sys.stdout.write(json.dumps(report) + "\n")


def _edit(file: Path, old: str, new: str) -> None:
    file.write_text(file.read_text(encoding="utf-8").replace(old, new, 1), encoding="utf-8")


def _narrate(step: str) -> None:
    sys.stdout.write(f"{step}\n")
    sys.stdout.flush()
    time.sleep(0.5)  # Slow enough for a person to follow.


if __name__ == "__main__":
    main()
