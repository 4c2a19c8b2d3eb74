"""Orders to a live run, on their way from another process."""

from typing import Literal, NamedTuple

from ralph.store.database import Database, storable

Verb = Literal["note", "pause", "resume", "stop", "stop-after-round", "skip", "unpark", "retry-now", "limits"]
_SEPARATOR = "\x1f"


class Order(NamedTuple):
    verb: Verb
    text: str = ""
    task: str = ""  # The id of the task that it is about.
    key: str = ""  # That task's key, since an id may belong to another by the time that the order is obeyed.


def send_order(database: Database, run_id: str, order: Order) -> None:
    """An order without a key is stored as its text or its task alone, which is all that older releases read."""
    text = _SEPARATOR.join((order.key, order.task, order.text)) if order.key else order.task or order.text
    database.query("INSERT INTO orders (run, verb, text) VALUES (?, ?, ?)", run_id, order.verb, storable(text))


def take_orders(database: Database, run_id: str) -> list[Order]:
    rows = database.query("SELECT id, verb, text FROM orders WHERE run = ? ORDER BY id", run_id)
    if rows:
        database.query("DELETE FROM orders WHERE run = ? AND id <= ?", run_id, rows[-1][0])
    return [_decoded(verb, text) for _, verb, text in rows]


def _decoded(verb: Verb, stored: str) -> Order:
    match stored.split(_SEPARATOR, 2):
        case [key, task, text]:
            return Order(verb, text, task, key)
    return Order(verb, task=stored) if verb in ("skip", "unpark") else Order(verb, stored)
