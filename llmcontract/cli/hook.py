"""`llmcontract hook`, as the list of commands shows it. `hooking.py` does the work."""

import click

from llmcontract.cli import run_hook


@click.command("hook", add_help_option=False, context_settings={"ignore_unknown_options": True})
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def command(arguments: tuple[str, ...]) -> int:
    """Guard Claude Code, as its command hook."""
    return run_hook(list(arguments))
