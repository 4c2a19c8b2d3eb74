"""The config's `tracker`. It is apart from the trackers, so that reading the config imports no HTTP client."""

from typing import Annotated

from msgspec import Meta, Struct

_Text = Annotated[str, Meta(pattern=r"\S")]


class TrackerSettings(Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """`kind`, `repo` and `url` default from the git remote."""

    kind: _Text | None = None
    repo: _Text | None = None
    url: _Text | None = None
    label: _Text = "ralph"
    max_daily_cost: Annotated[float, Meta(gt=0, le=2**53)] | None = None
