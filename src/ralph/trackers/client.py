"""A client for a tracker's JSON API, which plugins may use. It repeats no request, since a write may have been made."""

import contextlib
import itertools
import time
from collections.abc import Iterator, Mapping
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar, cast

import httpx2
import msgspec

from ralph.errors import Refusal
from ralph.trackers.base import TrackerUnavailable
from ralph.trackers.reply_cache import Reply, ReplyCache
from ralph.util.text import one_line

T = TypeVar("T")

TIMEOUT_SECONDS = 30
LOG_BYTES = 64 << 10
_LOG_SECONDS = 120
_MOST_PAGES = 1000
_MOST_REDIRECTS = 5
_USUAL_WAIT = 60  # What GitHub asks for when a limit names no time.


class Rejected(Refusal):
    """The tracker understood the request, and did not carry it out."""

    def __init__(self, message: str, status: int, reason: str) -> None:
        super().__init__(message)
        self.status, self.reason = status, reason


class Client:
    """Paths are under `url`, or are whole addresses. The token is sent only to the scheme, host and port of `url`."""

    def __init__(
        self,
        url: str,
        token: str = "",
        *,
        token_remedy: str = "",
        headers: Mapping[str, str] | None = None,
        page_size: tuple[str, int] = ("per_page", 100),
        has_page_links: bool = True,
    ) -> None:
        """`page_size` is a parameter and its value. Without `has_page_links`, a list ends with an empty page."""
        self._url, self._token, self._token_remedy = url, token, token_remedy
        self._page_size, self._has_page_links = page_size, has_page_links
        self._cache = ReplyCache()
        try:
            self._site = _site(httpx2.URL(url))
            self._http = httpx2.Client(headers={"User-Agent": "ralph", **(headers or {})}, timeout=TIMEOUT_SECONDS)
        except (httpx2.InvalidURL, ImportError, ValueError, OSError) as error:
            raise Refusal(
                f"Ralph cannot connect to {url} ({type(error).__name__}). "
                "Check that address, and the variables for proxies and certificates."
            ) from error

    def get(self, path: str, shape: type[T], **query: str | int) -> T:
        """The value may be given again by a later call, so it must not be changed."""
        return cast(T, self._read(self._address(path, query), shape).value)

    def get_all(self, path: str, shape: type[T], *, within: str = "", **query: str | int) -> list[T]:
        """The items of every page. `within` is the key that holds them, where a page is an object."""
        size_name, size = self._page_size
        url = self._address(path, {**query, size_name: size})
        page_shape = _page_shape(shape, within)
        items: list[T] = []
        previous = None
        for number in range(2, _MOST_PAGES + 2):
            reply = self._read(url, page_shape)
            page = (reply.value.items if within else reply.value) or []
            if page == previous:  # Some of Gitea's lists ignore the page's number.
                return items
            items += page
            previous = page
            if reply.next_link:  # Only its query is used: a server behind a proxy may not know its own address.
                url = url.copy_with(query=reply.next_link.partition("?")[2].encode())
            elif len(page) >= (size if self._has_page_links else 1):  # A full page keeps its ETag when one is added.
                url = self._address(path, {**query, size_name: size, "page": number})
            else:
                return items
        raise TrackerUnavailable(f"The list at {url.path} on {self._site} has more than {_MOST_PAGES} pages.")

    def write(self, method: str, path: str, shape: type[T], body: Mapping[str, object]) -> T:
        content = msgspec.json.encode(_encodable(body))
        with self._request(method, self._address(path), {"Content-Type": "application/json"}, content) as response:
            return self._decoded(response, shape)

    def end_of_text(self, path: str) -> str:
        """The last lines of a file of any size. It may be on another host, which does not get the token."""
        end, size, deadline = b"", 0, time.monotonic() + _LOG_SECONDS
        with self._request("GET", self._address(path), {}, may_leave_site=True) as response:
            for chunk in response.iter_bytes():
                end, size = (end + chunk)[-LOG_BYTES:], size + len(chunk)
                if time.monotonic() > deadline:  # Asking again would take as long.
                    return ""
        return (end if size == len(end) else end.partition(b"\n")[2] or end).decode("utf-8-sig", "replace")

    def close(self) -> None:
        self._http.close()

    def _address(self, path: str, query: Mapping[str, str | int] | None = None) -> httpx2.URL:
        return httpx2.URL(self._url + path if path.startswith("/") else path, params=query)

    def _read(self, url: httpx2.URL, shape: Any) -> Reply:
        key = (str(url), shape)
        known = self._cache.get(key)
        with self._request("GET", url, {"If-None-Match": known.etag} if known else {}) as response:
            next_link = response.links.get("next", {}).get("url", "")
            if known and response.status_code == 304:
                return known._replace(next_link=next_link or known.next_link)
            value = self._decoded(response, shape)
        reply = Reply(value, response.headers.get("ETag", ""), len(response.content), next_link)
        self._cache.put(key, reply)
        return reply

    @contextlib.contextmanager
    def _request(
        self,
        method: str,
        url: httpx2.URL,
        headers: dict[str, str],
        content: bytes | None = None,
        *,
        may_leave_site: bool = False,
    ) -> Iterator[httpx2.Response]:
        """Gives a reply that is no error. A redirect keeps the method, as a renamed repository needs."""
        try:
            for redirects in itertools.count():
                is_home = _site(url) == self._site
                if not (is_home or may_leave_site) or redirects > _MOST_REDIRECTS:
                    raise Refusal(f'{self._site} redirects to {_site(url)}. Set "tracker.url" to the right address.')
                login = {"Authorization": f"Bearer {self._token}"} if self._token and is_home else {}
                with self._http.stream(method, url, headers=headers | login, content=content) as response:
                    if response.has_redirect_location and (method == "GET" or response.status_code in (301, 307, 308)):
                        url = url.join(response.headers["Location"])
                        continue
                    if not response.is_success and response.status_code != 304:
                        raise self._failure(response, is_home=is_home)
                    yield response
                    return
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            reason = self.shown(str(error) or type(error).__name__)
            raise TrackerUnavailable(f"{self._site} cannot be reached: {reason}.") from None

    def _decoded(self, response: httpx2.Response, shape: type[T]) -> T:
        try:
            return msgspec.json.decode(response.read(), type=shape)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            what = f"what {self._site} answered to {response.request.method} {response.url.path}"
            raise TrackerUnavailable(f"Ralph cannot read {what}: {self.shown(str(error))}.") from None

    def _failure(self, response: httpx2.Response, *, is_home: bool) -> Refusal:
        status, site = response.status_code, _site(response.url)
        reason = self.shown(_reason(response))
        is_spent = response.headers.get("x-ratelimit-remaining") == "0"
        says_limit = is_spent or "Retry-After" in response.headers or "rate limit" in reason.lower()
        if status == 429 or (status == 403 and says_limit):
            return TrackerUnavailable(f"The rate limit of {site} is reached.", _wait(response) or _USUAL_WAIT)
        if status >= 500 or status == 408 or status < 400:
            return TrackerUnavailable(f"{site} is not available: {status} {reason}.", _wait(response))
        if status == 401 and self._token and is_home:
            return Refusal(f"{site} does not accept the token. {self._token_remedy}".strip())
        remedy = " Check what the token is allowed to do." * (status == 403)
        request = f"{response.request.method} {response.url.path}"
        return Rejected(f"{site} refused {request}: {status} {reason}.{remedy}", status, reason)

    def shown(self, text: str) -> str:
        """Text from the server as part of a message: one short line, without the token."""
        return one_line(text.replace(self._token, "[token]") if self._token else text, 300).rstrip(".")


_page_shapes: dict[tuple[type, str], Any] = {}


def _page_shape(item: Any, within: str) -> Any:
    """Gitea sends null for some empty lists."""
    if (item, within) not in _page_shapes:
        items: Any = list[item] | None
        page = msgspec.defstruct("Page", [("items", items)], rename={"items": within}) if within else items
        _page_shapes[item, within] = page
    return _page_shapes[item, within]


def _site(url: httpx2.URL) -> str:
    return f"{url.scheme}://{url.netloc.decode()}"


def _encodable(body: Mapping[str, object]) -> dict[str, object]:
    """Text from git or a file's name may hold bytes that are not UTF-8."""
    return {
        key: item.encode(errors="replace").decode() if isinstance(item, str) else item for key, item in body.items()
    }


def _reason(response: httpx2.Response) -> str:
    match _json_or_none(response.read()):
        case {"message": str(message), "errors": [{"message": str(detail)}, *_]}:
            return f"{message}: {detail}"
        case {"message": str(message)} if message:
            return message
    return response.reason_phrase


def _json_or_none(content: bytes) -> object:
    with contextlib.suppress(msgspec.DecodeError, UnicodeDecodeError):
        return msgspec.json.decode(content)
    return None


def _wait(response: httpx2.Response) -> float:
    """How long the server asks for, by its own clock, up to a day. Zero if it does not say."""
    headers = response.headers
    now, after = _moment(headers.get("Date", "")) or time.time(), headers.get("Retry-After", "")
    if after.isdecimal():
        until = now + float(after)
    elif headers.get("x-ratelimit-remaining") == "0" and (reset := headers.get("x-ratelimit-reset", "")).isdecimal():
        until = float(reset)
    else:
        until = _moment(after)
    return min(max(until - now, 1), 86_400) if until else 0


def _moment(date: str) -> float:
    try:
        return parsedate_to_datetime(date).timestamp()
    except ValueError:
        return 0
