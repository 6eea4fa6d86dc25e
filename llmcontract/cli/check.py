"""`llmcontract check`"""

import click

from llmcontract.analysis import analyse
from llmcontract.cli.options import set_option
from llmcontract.contract import Contract


@click.command("check")
@click.argument("contracts", metavar="CONTRACT...", nargs=-1, required=True)
@set_option
def command(contracts: tuple[str, ...], settings: dict[str, str]) -> int:
    """Find mistakes in a contract before it is deployed."""
    findings = [finding for where in contracts for finding in analyse(Contract.load(where, set=settings).program)]
    for finding in findings:
        click.echo(finding.render() + "\n")
    return int(any(finding.severity == "finding" for finding in findings))
