"""Review each changed file with its own fresh agent, then merge the findings.

    ralph workflow examples/review_changes.py --args '{"base": "main"}'

Without `base`, it reviews what is not committed yet.
"""

import json
import os
import subprocess

from ralph.workflow import agent, log, parallel, phase

SEVERITIES = ["high", "medium", "low"]
FINDING = {
    "type": "object",
    "properties": {
        "file": {"type": "string"},
        "line": {"type": "integer"},
        "severity": {"type": "string", "enum": SEVERITIES},
        "problem": {"type": "string"},
    },
    "required": ["file", "line", "severity", "problem"],
    "additionalProperties": False,
}
FINDINGS = {
    "type": "object",
    "properties": {"findings": {"type": "array", "items": FINDING}},
    "required": ["findings"],
    "additionalProperties": False,
}


def git(*arguments):
    return os.fsdecode(subprocess.check_output(["git", *arguments]))


def changed_files(commit):
    changed = git("diff", "--name-only", "--relative", "--diff-filter=d", "-z", commit)
    untracked = git("ls-files", "--others", "--exclude-standard", "-z")
    return sorted(filter(None, (changed + untracked).split("\0")))


async def review(file, commit):
    prompt = (
        f"Review the file {json.dumps(file)} as it has changed since commit {commit}; it may be new. "
        "Report only real faults: wrong results, lost data, security holes, missing tests. Change nothing."
    )
    return await agent(prompt, label=file, schema=FINDINGS)


async def merge(findings):
    prompt = (
        "Merge these review findings. Join those with one cause, and drop any that the code shows to be wrong. "
        f"Change nothing.\n\n{json.dumps(findings, indent=2)}"
    )
    merged = await agent(prompt, label="merge", schema=FINDINGS)
    return merged["findings"] if merged else findings


async def main(args):
    commit = git("merge-base", "--end-of-options", args.get("base", "HEAD"), "HEAD").strip()
    files = changed_files(commit)

    phase("Review")
    reviews = await parallel(review(file, commit) for file in files)
    findings = [finding for answer in reviews if answer for finding in answer["findings"]]
    log(f"{len(findings)} findings in {len(files)} files")

    if len(findings) > 1:
        phase("Merge")
        findings = await merge(findings)
    return {
        "findings": sorted(findings, key=lambda finding: SEVERITIES.index(finding["severity"])),
        "notReviewed": [file for file, answer in zip(files, reviews, strict=True) if answer is None],
    }
