"""Help that lists a command's many flags under headings."""

import click

_REST = "How to run"
# The flags are given by the names of their values. Any other goes under the last heading.
_GROUPS = {
    "What to work on": ("file", "all", "tasks", "only", "tags", "assignees", "batch"),
    "The agent": ("agent", "agent_cmd", "agent_acp", "model", "sandbox"),
    "Limits": ("max_rounds", "max_retries", "max_cost", "max_daily_cost", "max_tokens", "max_time"),
    "Verification": ("checks", "no_checks", "ratchet", "review", "no_review", "prove"),
    "Where the work goes": ("commit", "worktree", "branch", "base", "pr"),
    "Phases": ("fast", "research", "full", "approve"),
    "Several at once": ("parallel", "temporal", "remote"),
}


class GroupedHelp(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows: dict[str, list[tuple[str, str]]] = {heading: [] for heading in (*_GROUPS, _REST)}
        for flag in self.get_params(ctx):
            if isinstance(flag, click.Option) and (row := flag.get_help_record(ctx)):
                rows[next((heading for heading, names in _GROUPS.items() if flag.name in names), _REST)].append(row)
        for heading in filter(rows.get, rows):
            with formatter.section(heading):
                formatter.write_dl(rows[heading], col_max=26)
