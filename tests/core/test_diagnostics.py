"""Each mistake gives a message, the text that is underlined, and a hint."""

import pytest

from llmcontract import Contract, ContractError, Error, SettingError

EVENTS = "event Confirm = user confirms\nevent Reply = user\nevent Pay = call pay\nevent Paid = result pay\n"


def diagnostics(text):
    with pytest.raises(ContractError) as caught:
        Contract.parse(text)
    return caught.value.diagnostics


MISTAKES = [
    ("protocol p = Confrim. Pay", "unknown event", "Confrim", "did you mean `Confirm`?"),
    ("protocol p = never(pay)", "unknown event", "pay", "did you mean `Pay`?"),
    ("protocol p = preceeds(Confirm, Pay)", "unknown event", "preceeds", "did you mean `precedes`?"),
    ("protocol p = precedes(Pay)", "takes 2 arguments, not 1", "precedes(Pay)", "precedes(A, B)"),
    ("protocol p = at_most(Pay, 1)", "whole number", "Pay", "at_most(3, Event)"),
    ("protocol p = at_most(-1, Pay)", "whole number", "-1", "at_most(3, Event)"),
    ("protocol p = at_most(1, 2)", "an event is needed", "2", "at_most(3, Event)"),
    ("protocol p = eventually(2)", "an event is needed", "2", "declared"),
    ("protocol p = ?Pay", "cannot have the sign", "?Pay", "write `!Pay`"),
    ("protocol p = !{?Reply}", "stands in a `!` choice", "?Reply", "mixed choice"),
    ("protocol p = rec X. X", "loops back", "X", "put an event"),
    ("protocol p = Pay. rec X", "has no body", "rec X", "what repeats"),
    ("protocol p = rec Pay. Reply", "already has a meaning", "Pay", "another name"),
    ("protocol p = rec X. { Pay. X, X }", "a branch starts with", "X", "put an event"),
    ("protocol p = { Pay, Pay. Reply }", "already takes", "Pay", "first branch"),
    ("protocol p = { Pay(n > 1), Pay(n>1) }", "already takes", "Pay(n>1)", "first branch"),
    ("protocol p = { Pay, end, end }", "already has an `end`", "end", "remove"),
    ("protocol p = rec X. Pay. X. Reply", "never be reached", "Reply", "jumped"),
    ("protocol p = Pay else wran", "unknown action", "wran", "did you mean `warn`?"),
    ("protocol p per id = Reply. Pay", "there is no `id` on `Reply`", "id", "only a call"),
    ("protocol p per @result = Pay. Paid", "there is no `@result` on `Pay`", "@result", "only a result"),
    ("protocol p = Pay(id as kept). Pay(id == $kpet)", "nothing gives `$kpet`", "$kpet", "did you mean `$kept`?"),
    ("remember n = 1 on Pay\nprotocol p = Pay(id as n)", "already remembered", "n", "another name"),
    ("event Again = call pa*\nevent Late = call pay\nprotocol p = Late. Again", "never see `Late`", "Late", "before"),
    ("event No = user declines\nprotocol p = Reply. No", "never see `No`", "No", "before `Reply`"),
    ("template t(A) = t(A)\nprotocol p = t(Pay)", "uses itself", "t(A)", "`rec`"),
    ("event Pay = call other", "declared twice", "Pay", "first at <contract>:3:7"),
    ("event finish = call done", "built in", "finish", "another name"),
    ("event No = user declined", "unknown kind of user turn", "declined", "did you mean `declines`?"),
    ("event E = call (tools)", "not a constant", "tools", "constants"),
    ("event E = call ([1])", "tool names are strings", "[1]", "a list"),
    ("event E = user where amount > 1", "there is no `amount`", "amount", "@text"),
    ("require r on Pay = @proposal == 1", "there is no `@proposal`", "@proposal", "`remember` it"),
    ("require r on finish = amount > 1", "there is no `amount`", "amount", "fields"),
    ("require r on Pay = @txet == 1", "unknown name", "@txet", "did you mean `@text`?"),
    ("require r on Pay = length(a) > 1", "unknown function", "length", "did you mean `len`?"),
    ("require r on Pay = a == True", "unknown name", "True", "`true`"),
    ("require r on Pay = a + 1", "true or false", "a + 1", "compare"),
    ("require r on Pay = times(Pya) < 1", "unknown event", "Pya", "did you mean `Pay`?"),
    ("let cap = 1\nrequire r on Pay = a < $cap", "nothing gives", "$cap", "takes no `$`"),
    ("let amount = amount / 100", "in terms of itself", "amount", "@args.amount"),
    ("let f(x) = x\nrequire r on Pay = f(1, 2)", "takes 1 argument, not 2", "f(1, 2)", "f(x)"),
    ('require r on Pay = matches(a, r"(?=x)")', "bad pattern", 'r"(?=x)"', "linear time"),
    ('require r on Pay = len(extract(a, "(")) > 0', "bad pattern", '"("', "linear time"),
    (r'require r on Pay = matches(a, "\byes\b")', "backspace", r'"\byes\b"', "with the r"),
    (r'require r on Pay = matches(a, "\d")', "escape", r'"\d"', 'r"..."'),
    ("forget order on Pay\nremember orders = 1 on Pay", "nothing remembers", "order", "did you mean `orders`?"),
    ("remember m[a] = 1 on Pay\nremember m = 1 on Pay", "with and without a key", "m", "two names"),
    ("remember m = x for x in xs on Pay", "there is no key", "for x in xs", "m[key]"),
    ('import "playwrite"', "no file or shipped contract", '"playwrite"', "playwright.proto"),
    ('import "agent-hygiene" with baned = []', "no constant `baned`", "baned", "did you mean `banned`?"),
    ('protocol rule = never(Pay)\ntest "t" { call pay breaks rlue }', "unknown rule", "rlue", "did you mean `rule`?"),
    ("protocl p = Pay", "found `protocl`", "protocl", "did you mean `protocol`?"),
    ("import playwright", "found `playwright`", "playwright", "takes quotes"),
    ("require on Pay = true", "found `Pay`", "Pay", "starts with its name"),
    ("protocol p: never(Pay)", "found `never`", "never", "in place of the `:`"),
    ("remember $n = 1 on Pay", "found `$`", "$", "no `$` where it is declared"),
    ("event E = call a or b", "found `or`", "or", "joined with `|`"),
    ("event E = call a if n > 1", "found `if`", "if", "`where`"),
    ("protocol p = at_most(1, Pay) per id", "found `per`", "per", "before the `=`"),
    ("protocol p per a, b = never(Pay)", "found `,`", ",", "per [a, b]"),
    ("protocol p = never(Pay) and never(Paid)", "found `and`", "and", "one `protocol` for each"),
    ("protocol p = precedes(?Paid, !Pay)", "found `?`", "?", "no sign"),
    ("protocol p = never(Pay | Paid)", "found `|`", "|", "matches both"),
    ("require r on Pay = a in (1, 2)", "found `,`", ",", "`[a, b]`"),
    ('require r on Pay = a.startswith("x")', "found `(`", "(", "no methods"),
    ("require r on Pay = a is not null", "found `is`", "is", "has(field)"),
    ("require r on Pay = a < $500", "found `$`", "$", "without its sign"),
    ("protocol p = { Pay. Reply", "never closed", "{", "add `}`"),
    ("protocol p = Pay Reply", "found `Reply`", "Reply", "joined with `.`"),
    ("protocol p = Pay.", "ends here", "", "remove the last `.`"),
    ("protocol p = { rec X. Pay }", "found `X`", "X", "before the choice"),
    ("event E = call a, b", "found `,`", ",", "joined with `|`"),
    ("require r on Pay = a = 1", "found `=`", "=", "`==`"),
    ("require r on Pay = a && b", "found `&&`", "&&", "`and`"),
    ("require r on Pay = !a", "found `!`", "!", "`not`"),
    ("require r on Pay = 0 < a < 5", "found `<`", "<", "do not chain"),
    ("require r on Pay = a == “x”", "found `“`", "“", "curly quote"),
    ('require r on Pay = a == "x', 'found `"`', '"', "not closed"),
    ("// a comment", "found `//`", "//", "starts with `#`"),
    ('syntax = "proto3";\nmessage Pay { int32 n = 1; }', "Protocol Buffers", 'syntax = "', "both end in .proto"),
]


@pytest.mark.parametrize(("source", "message", "underlined", "hint"), MISTAKES)
def test_a_mistake_is_located_and_explained(source, message, underlined, hint):
    (found,) = diagnostics(EVENTS + source)
    assert message in found.message
    assert found.span.text == underlined
    assert hint in found.hint


def test_the_source_is_shown_with_the_mistake_underlined():
    with pytest.raises(ContractError) as caught:
        Contract.parse(EVENTS + 'protocol 支払 "\x1b[2J" =\tConfrim')
    assert str(caught.value).splitlines() == [
        "<contract>:5:22: error: unknown event `Confrim`",
        ' 5 | protocol 支払 "\\x1b[2J" =    Confrim',
        "   |                              ^^^^^^^",
        "   = hint: did you mean `Confirm`?",
    ]


@pytest.mark.parametrize(
    "source", ["protocol p = { Pay\nprotocol q = Pay Pay\nlet x =", "protocol p = Pya\nprotocol q = Rply\nlet x = @y"]
)
def test_several_mistakes_are_shown_at_once(source):
    assert [found.span.line for found in diagnostics(EVENTS + source)] == [5, 6, 7]


def test_an_empty_contract_is_refused():
    assert "empty" in diagnostics("# nothing yet\n")[0].message


def test_a_keyword_is_a_whole_word_and_reserved_only_where_it_could_stand():
    assert "found `order`" in diagnostics(EVENTS + "require r on Pay = a order")[0].message
    guard = Contract.parse(EVENTS + "require r on Pay = event == error.end and notes and times > 1").guard()
    assert guard.call("pay", {"event": 1, "error": {"end": 1}, "notes": True, "times": 2})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"max_cals": "1"}, "did you mean `max_calls`"),
        ({"max_calls": "many"}, "is a number"),
        ({"max_calls": "NaN"}, "is a number"),
        ({"max_calls": True}, "is a number"),
        ({"allowed": [1]}, "list of strings"),
    ],
)
def test_a_bad_setting_is_refused(settings, message):
    with pytest.raises(SettingError, match=message):
        Contract.load("agent-hygiene", set=settings)


@pytest.mark.parametrize(
    ("default", "given", "value"),
    [
        ("1", " 2.5", 2.5), ("false", "Yes", True), ('"a"', "1", "1"), ("[1]", "2, 3,", [2, 3]), ("[]", "", []),
        ("[]", '["a,b"]', ["a,b"]), ("[]", ("a", "b"), ["a", "b"]), ("{}", '{"a": 1}', {"a": 1}), ("null", "x", "x"),
    ],
)  # fmt: skip
def test_a_setting_takes_the_type_of_its_default(default, given, value):
    assert Contract.parse(f"let x = {default}", set={"x": given}).constants == {"x": value}


def test_imports_are_in_place_once_and_relative_to_their_file(tmp_path):
    (tmp_path / "my parts").mkdir()
    (tmp_path / "my parts" / "base.proto").write_text("let cap = 1\nevent Any = call *")
    (tmp_path / "my parts" / "rule.proto").write_text('import "base"\nrequire capped on Any = n <= cap')
    main = tmp_path / "main.proto"
    main.write_text('event Pay = call pay\nimport "my parts/rule.proto" with cap = 5\nimport "my parts/base.proto"')
    contract = Contract.load(main)
    assert (contract.name, list(contract.program.events), contract.constants) == ("main", ["Pay", "Any"], {"cap": 5})
    assert not Contract.load(main, set={"cap": 2}).guard().call("pay", {"n": 3})


def test_text_cannot_import_a_file(tmp_path):
    (tmp_path / "other.proto").write_text("event Pay = call pay")
    assert "only shipped" in diagnostics(f'import "{tmp_path.as_posix()}/other.proto"')[0].hint


def test_a_missing_file_is_not_replaced_by_a_shipped_contract(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(Error, match="write `playwright`"):
        Contract.load("playwright.proto")


@pytest.mark.parametrize("save", [str.encode, lambda text: text.replace("\n", "\r\n\r\n").encode("utf-8-sig")])
def test_a_file_means_the_same_however_it_was_saved(tmp_path, save):
    text = EVENTS + '# é\nrequire r "Café." on Pay =\u00a0name == "é"\n'
    (tmp_path / "café.proto").write_bytes(save(text))
    assert Contract.load(tmp_path / "café.proto").fingerprint == Contract.parse(text).fingerprint


def test_another_encoding_is_named_as_the_cause(tmp_path):
    (tmp_path / "wide.proto").write_text(EVENTS, encoding="utf-16")
    with pytest.raises(Error, match="not UTF-8"):
        Contract.load(tmp_path / "wide.proto")
