import pytest

from ralph.agents.troubles import diagnose

OUT_OF_QUOTA = "You exceeded your current quota, please check your plan and billing details."


@pytest.mark.parametrize(
    ("message", "status", "kind"),
    [
        (OUT_OF_QUOTA, 429, "credit"),
        (f"{OUT_OF_QUOTA}\nSee https://ai.google.dev/gemini-api/docs/rate-limits", 429, "limit"),
        ("Your prepayment credits are depleted.", 429, "credit"),
        ("API key not valid. Please pass a valid API key.", 400, "login"),
        ("You have reached your usage limit for this cycle", 403, "limit"),
        ("exception TypeError: fetch failed sending request", None, "outage"),
        ("No", 529, "outage"),
        ("Disk quota exceeded", None, "error"),
        ("No such model", 404, "error"),
    ],
)
def test_the_wording_counts_before_the_status(message, status, kind):
    assert diagnose(message, status).kind == kind
