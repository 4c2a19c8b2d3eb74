"""The size of the last story's prompt, after 19 stories and after 199.

Each comes from one full run in which every story reports two learnings.
"""

from collections.abc import Iterator

from benchmarks import agent, journal
from benchmarks.contenders import ralph
from benchmarks.figures import Figure, NotMeasured
from benchmarks.suite import Suite

FEW, MANY = 20, 200
MOST_GROWTH = 0.10

# They differ for each story, so none is dropped as a duplicate, and they share words with every story.
LEARNINGS = (
    "The page for $RALPH_TASK_ID keeps each case in its own module, and a test covers it.",
    "Before the checks of $RALPH_TASK_ID can pass, the fixtures for that case have to be built again.",
)


def measure(suite: Suite) -> Iterator[Figure]:
    few, many = (len(_last_prompt(suite, stories)) for stories in (FEW, MANY))
    growth = many / few - 1
    yield Figure(
        f"Prompt, {FEW} to {MANY} stories",
        f"{few:,} to {many:,} characters, {growth:+.1%}",
        f"at most {MOST_GROWTH:+.0%}",
        growth <= MOST_GROWTH,
    )


def _last_prompt(suite: Suite, stories: int) -> str:
    with suite.scratch(agent.script(learnings=LEARNINGS)) as scratch:
        ralph().work(scratch, stories)
        last_round = journal.events(scratch, "--round", str(stories))
    [prompt] = [event["prompt"] for event in last_round if event["type"] == "call_started"]
    if f"The page for S{stories - 1} " not in prompt:
        raise NotMeasured("the prompt lacks what the story before it learned", prompt)
    return prompt
