"""The command line. Each command is a module of this package, imported only when it is run."""

import sys


def main() -> None:
    from llmcontract.cli.app import run

    sys.exit(run(sys.argv[1:]))
