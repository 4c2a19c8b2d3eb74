"""The jobs of a GitLab CI file that judge a change, as shell scripts."""

import re
from collections.abc import Iterator

from ralph.verify.ci.shell import with_variables
from ralph.verify.ci.steps import ReadFile, Step, at, items, mapping, text, texts


def gitlab_steps(pipeline: dict[str, object], _read: ReadFile) -> Iterator[Step]:
    for name, own in pipeline.items():
        job: dict[str, object] = {}
        for layer in (*(pipeline.get(text(base)) for base in items(at(own, "extends"))), own):
            job |= mapping(layer)
        is_template, may_fail = name.startswith("."), text(job.get("allow_failure")).lower() == "true"
        ships = "environment" in job or re.search("deploy|release|publish", text(job.get("stage")))
        if is_template or may_fail or ships or job.get("when") == "manual":
            continue
        variables = dict(texts(mapping(pipeline.get("variables")) | mapping(job.get("variables"))))
        entries = (*items(job.get("before_script")), *items(job.get("script")))
        script = "\n".join(text(line) for entry in entries for line in items(entry))
        yield Step(with_variables(script, variables | {"CI_PROJECT_DIR": "."}), job=name)
