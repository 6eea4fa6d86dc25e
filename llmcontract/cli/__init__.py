"""The command line. Each command is a module of this package, imported only when it is run."""

import sys


def main() -> None:
    if sys.argv[1:2] == ["hook"]:
        sys.exit(run_hook(sys.argv[2:]))
    from llmcontract.cli.app import run

    sys.exit(run(sys.argv[1:]))


def run_hook(arguments: list[str]) -> int:
    """The hook runs on every tool call, so it does without click. Claude Code lets the call run on exit 1."""
    try:
        from llmcontract.cli.hooking import run

        return run(arguments)
    except (Exception, KeyboardInterrupt) as error:  # a broken installation, say
        print(f"llmcontract cannot check this session, so it refuses: {error!r}", file=sys.stderr)
        return 2
