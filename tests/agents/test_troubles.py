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
        ("[API Error: terminated]", None, "outage"),
        ('{"type":"server_error","message":"No"}', None, "outage"),
        ("No", 529, "outage"),
        ("Policy-restricted capacity is unavailable. Please try again later.", None, "outage"),
        ("Couldn't connect to the Amp server at https://ampcode.com/.", None, "outage"),
        ("Your API project has reached its spend limit.", 429, "credit"),
        ("Quota exceeded for metric: requests, limit: 0, model: gemini-2.5-pro", 429, "setup"),
        ("Quota exceeded for metric: requests, limit: 0.5", 429, "limit"),
        ("Rate limit reached for gpt-5 on tokens per min: Limit 30000, Used 29000", 429, "limit"),
        ("Request too large (max 32MB). Try with a smaller file.", 413, "error"),
        ("Disk quota exceeded", None, "error"),
        ("No such model", 404, "error"),
    ],
)
def test_the_wording_counts_before_the_status(message, status, kind):
    assert diagnose(message, status).kind == kind
