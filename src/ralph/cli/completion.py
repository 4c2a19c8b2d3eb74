"""`ralph completion`."""

import click
from click.shell_completion import get_completion_class


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that gives SHELL tab completion.

    \b
    In ~/.bashrc or ~/.zshrc:  eval "$(ralph completion bash)"
    For fish:  ralph completion fish > ~/.config/fish/completions/ralph.fish
    """
    completer = get_completion_class(shell)
    assert completer
    click.echo(completer(context.find_root().command, {}, "ralph", "_RALPH_COMPLETE").source())
