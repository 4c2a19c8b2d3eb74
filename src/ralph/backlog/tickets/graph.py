"""How tickets depend on each other. Nothing here recurses: a chain may be thousands long."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from ralph.backlog.tickets.ticket import Ticket

Tickets = Mapping[str, Ticket]
Edges = Mapping[str, list[str]]


def blockers(ticket: Ticket, tickets: Tickets) -> list[str]:
    return [dep for dep in ticket.deps if dep not in tickets or tickets[dep].status != "closed"]


def children_of_epics(tickets: Tickets) -> dict[str, list[str]]:
    children = defaultdict(list)
    for ticket in tickets.values():
        parent = tickets.get(ticket.text("parent"))
        if parent and parent is not ticket and parent.text("type").lower() == "epic":
            children[parent.id].append(ticket.id)
    return dict(children)


def cycles(tickets: Tickets) -> list[list[str]]:
    """The dependency cycles among unclosed tickets, each from its lowest id. An epic depends on its children."""
    children = children_of_epics(tickets)
    unclosed = [ticket for ticket in tickets.values() if ticket.status != "closed"]
    edges = {ticket.id: [*dict.fromkeys(ticket.deps + children.get(ticket.id, []))] for ticket in unclosed}
    found = _depth_first(edges, edges)[1]
    return [cycle[cycle.index(min(cycle)) :] + cycle[: cycle.index(min(cycle))] for cycle in found]


def tree(root: str, tickets: Tickets, *, full: bool) -> Iterator[tuple[str, str]]:
    """Each row's branch lines and ticket id. Unless `full`, a ticket shows once, where it lies deepest."""
    finished = _depth_first({ticket.id: ticket.deps for ticket in tickets.values()}, [root])[0]
    rank = {node: index for index, node in enumerate(finished)}
    # A dependency that finished later than its dependant closes a cycle, and is not followed.
    below = {node: [dep for dep in tickets[node].deps if dep in rank and rank[dep] < rank[node]] for node in rank}
    depth = dict.fromkeys(finished, 0)
    for node in reversed(finished):
        for dep in below[node]:
            depth[dep] = max(depth[dep], depth[node] + 1)
    deepest_below: dict[str, int] = {}
    for node in finished:
        deepest_below[node] = max([depth[node], *(deepest_below[dep] for dep in below[node])])

    shown = set()
    rows = [(root, "", "")]
    while rows:
        node, branch, indent = rows.pop()
        shown.add(node)
        yield branch, node
        deps = [dep for dep in below[node] if full or (dep not in shown and depth[dep] == depth[node] + 1)]
        for index, dep in enumerate(sorted(deps, key=lambda dep: (deepest_below[dep], dep), reverse=True)):
            fork, line = ("├── ", "│   ") if index else ("└── ", "    ")
            rows.append((dep, indent + fork, indent + line))


def _depth_first(edges: Edges, roots: Iterable[str]) -> tuple[list[str], list[list[str]]]:
    """Depth first: the nodes, each after all that it leads to, and the cycles met on the way."""
    finished: dict[str, None] = {}
    found = []
    for root in roots:
        stack = {} if root in finished else {root: iter(edges[root])}
        while stack:
            node = next(reversed(stack))
            dep = next(stack[node], None)
            if dep is None:
                del stack[node]
                finished[node] = None
            elif dep in stack:
                nodes = list(stack)
                found.append(nodes[nodes.index(dep) :])
            elif dep in edges and dep not in finished:
                stack[dep] = iter(edges[dep])
    return list(finished), found
