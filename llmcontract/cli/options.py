"""Arguments that several commands take."""

import click


def _settings(_context: click.Context, _parameter: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    for pair in pairs:
        if "=" not in pair:
            raise click.BadParameter(f"write NAME=VALUE, not {pair!r}")
    return {name.strip(): value for name, _, value in (pair.partition("=") for pair in pairs)}


set_option = click.option(
    "--set", "settings", metavar="NAME=VALUE", multiple=True, callback=_settings, help="Set one of its constants."
)
rule_option = click.option(
    "--rule", "rules", metavar="NAME", multiple=True, help="Use only this rule; may be repeated."
)
