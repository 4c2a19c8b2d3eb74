"""The record in a comment outlives any one version of Ralph, so this one must always be read whole."""

import msgspec
import pytest

from ralph.watch.comment import record_in

COMMENT = "<!-- ralph:record eJyVkjFvwjAQhf9KdHOaEFCLlKVi79iqA4qQiQ9iJXFc+0xBKP+9d4Ei2qn15Hu2n7979hkO6IMZLJTLFAIpT1DOU1DO+eGAekN4ZAXUtoYUSIU2QLk+Q4snVttCREMdcrHSOjHEgtoOkc+soSigmkxJ1l0MDWper4e+N2Ja/3HwGaY0O8PHS/IR2TT2vfKny7Wos8nW1uit8MEq2UcMIYNqTG+w83vYmpLBJtRg4vFg8PMHt+wsFgIfrUelJ3GqOQCBgPfG1M0z3AXlOmXFOJGJ8Jiwwd7R6YI8VkIYLfHWnR96KIsUPhiSpvDPcA36Ztyg8vpKU02l/l9kv4BGDs2hJbnLR/tQyERxWSyflrNpcLtB7VEWjHWRXocWJU8m5WTuBP4gtar5Nb+FhTQX6C0w4yx75FjoBVVg953qAr+X9NnzP9BXZRyZx8Wu23icUmDShsiFMs/xqHrXYcb/JJct+RzGL7S43tc= -->"
FIELDS = {
    "version": 7,
    "start": 2,
    "approved_text": "abc",
    "tasks": [
        {
            "key": "k1",
            "title": "Add it",
            "about": ["11"],
            "state": "pushed",
            "commit": "cccccccccccccccccccccccccccccccccccccccc",
            "verified": True,
            "summary": "Added.",
            "concerns": ["A guess."],
        },
        {
            "key": "k2",
            "title": "Act on the review",
            "about": ["12", "13"],
            "unread": ["13"],
            "asked": "Which?",
            "approved_plan": "A plan.",
            "is_empty": True,
        },
    ],
    "counted_from": 1,
    "question": {
        "text": "Which?",
        "heard": ["12"],
        "head": "cccccccccccccccccccccccccccccccccccccccc",
        "plan": "A plan.",
    },
    "spent": {
        "run-1": {
            "at": 1767000000,
            "usage": {
                "inputTokens": 1,
                "outputTokens": 2,
                "cachedTokens": 3,
                "costUsd": 0.5,
                "atLeast": False,
                "estimated": False,
            },
        }
    },
    "pull_request": "https://example.com/pull/2",
}


def test_a_stored_record_is_read_whole():
    assert msgspec.to_builtins(record_in(f"{COMMENT}\r\n\r\nAny text.")) == FIELDS


@pytest.mark.parametrize("cut", [slice(20, 21), slice(20, 24), slice(-44, -4)])
def test_a_damaged_record_is_none(cut):
    assert record_in(COMMENT[: cut.start] + COMMENT[cut.stop :]) is None
