"""`llmcontract test --verbose`"""

from llmcontract.cli.app import run


def test_transitions_past_those_listed_are_counted(tmp_path, capsys):
    (path := tmp_path / "c.proto").write_text('event A = call a\nprotocol p = at_most(14, A)\ntest "t" { call a {} }')
    assert run(["test", "--verbose", str(path)]) == 0
    output = capsys.readouterr().out
    assert "13 of 14 transitions not taken" in output and "    and 3 more\n" in output
