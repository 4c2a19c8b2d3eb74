"""What `ralph watch` is asked to do."""

from msgspec import Struct

from ralph.options import Options

DEFAULT_INTERVAL = 60.0


class WatchRequest(Struct, frozen=True, kw_only=True):
    folder: str
    options: Options  # `parallel` counts issues, and the limits on cost and tokens are for each issue.
    given: tuple[str, ...] = ()
    max_daily_cost: float | None = None
    interval: float = DEFAULT_INTERVAL
    once: bool = False
    dry_run: bool = False
