"""The `feature_list.json` of Anthropic's quickstart for autonomous coding. It is a PRD, with its spec beside it."""

from ralph.backlog.prd import Prd


class FeatureList(Prd):
    places = ("feature_list.json",)
    companion_patterns = ("app_spec.txt", "init.sh", "claude-progress.txt")
    definition_patterns = ("app_spec.txt",)
