"""Sends one notification through Apprise. It is a process of its own, so that a hung service can be ended."""

import json
import logging
import sys
from concurrent.futures import ThreadPoolExecutor

import apprise


def main() -> None:
    notice = json.load(sys.stdin)
    logging.disable()  # Apprise would quote the URLs, which hold credentials.

    def send(url: str) -> bool:
        services = apprise.Apprise(url)
        return bool(services.notify(notice["body"], notice["title"], body_format=apprise.NotifyFormat.TEXT))

    with ThreadPoolExecutor() as pool:
        failed = [str(number) for number, sent in enumerate(pool.map(send, notice["urls"]), 1) if not sent]
    if failed:
        sys.exit(f"URL {', '.join(failed)} in the list is not valid, or its service did not take the message.")


if __name__ == "__main__":
    main()
