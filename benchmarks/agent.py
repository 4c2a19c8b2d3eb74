"""The scripted agent: a shell script that poses as `claude`, so that every contender can drive it."""

import json

# Each contender finds its own sign of completion here: Ralph the report, ralph-tui the promise.
_PROMISE = "<promise>COMPLETE</promise>"


def said(text: str) -> str:
    return _line({"type": "assistant", "message": {"content": [{"type": "text", "text": text}]}})


def script(work: str = "", learnings: tuple[str, ...] = ()) -> str:
    """Notes its call, runs `work`, and adds one file. A learning may hold shell variables."""
    report = {"status": "complete", "summary": "Added the file.", "evidence": ["It exists."], "learnings": learnings}
    result = {
        "type": "result",
        "subtype": "success",
        "result": _PROMISE,
        "structured_output": report,
        "usage": {"input_tokens": 1000, "output_tokens": 100},
        "total_cost_usd": 0.01,
    }
    return f"""\
if [ "$1" = --version ]; then echo '2.1.0 (Claude Code)'; exit; fi
: > "$BENCH_CALLS/$$"
cat > /dev/null
{work}
echo "the work of call $$" > "work-$$.txt"
if [ -n "$BENCH_AGENT_COMMITS" ]; then git add "work-$$.txt" && git commit -qm "Add work-$$.txt"; fi
echo {_double_quoted(said(_PROMISE))}
echo {_double_quoted(_line(result))}
"""


def _line(record: object) -> str:
    return json.dumps(record, separators=(",", ":"))


def _double_quoted(line: str) -> str:
    return '"' + line.replace('"', '\\"') + '"'
