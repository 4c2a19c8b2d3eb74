"""`ralph memory`."""

import click

from ralph.cli.common import current_tree, open_history, say
from ralph.errors import Refusal
from ralph.store.memory import MAX_ENTRY_CHARS, Memory


@click.group(invoke_without_command=True)
@click.pass_context
def memory(context: click.Context) -> None:
    """Show what earlier runs learned about this project. Prompts carry the entries that fit their task."""
    if context.invoked_subcommand is None:
        with open_history() as database:
            known = Memory(database, current_tree())
            empty = 'Nothing is remembered yet. Runs add what they learn, and `ralph memory add "TEXT"` adds a note.'
            say(known.as_markdown() if known.entries() else empty)


@memory.command()
def export() -> None:
    """Print it all as Markdown."""
    with open_history() as database:
        say(Memory(database, current_tree()).as_markdown())


@memory.command()
@click.argument("text")
def add(text: str) -> None:
    """Add a note for later prompts."""
    if not 0 < len(text.strip()) <= MAX_ENTRY_CHARS:
        raise Refusal(f"A note must have between 1 and {MAX_ENTRY_CHARS:,} characters.")
    with open_history(create=True) as database:
        say("Noted." if Memory(database, current_tree()).add("note", text) else "That is remembered already.")


@memory.command()
def clear() -> None:
    """Forget all of this project's entries."""
    with open_history() as database:
        say(f"Memory is cleared. Entries removed: {Memory(database, current_tree()).clear()}.")
