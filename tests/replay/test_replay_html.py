"""The HTML report, in a real browser."""

import pytest
from replay_support import BAD, GOOD, call, cli, result, user, write_contract, write_log

from llmcontract import Contract
from llmcontract.replay import replay

playwright = pytest.importorskip("playwright.sync_api")

OFFLINE = [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1",
]  # fmt: skip
RULES = """
import "confirm-once"
event Pay = call pay*
require small on Pay = amount < 10
"""
PAYS = [user("Pay the plumber."), call("pay", amount=50), result()]


@pytest.fixture(scope="module")
def browser(program):
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program("chromium"), args=OFFLINE)
        yield browser
        browser.close()


@pytest.fixture
def report(browser, tmp_path):
    """Opens the report of some conversations. It may log no error, and ask for nothing but itself."""
    page = browser.new_page()
    trouble = []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda message: trouble.append(message.text))
    page.on("request", lambda request: request.url.endswith("/report.html") or trouble.append(request.url))

    def report(*conversations, options=()):
        log, path = write_log(tmp_path / "log.jsonl", *conversations), tmp_path / "report.html"
        assert cli("replay", write_contract(tmp_path / "c.proto", RULES), log, "-o", path, *options).code < 2
        page.goto(path.as_uri())
        return page

    yield report
    page.close()
    assert trouble == []


def runs():
    table = [("a", 1, BAD), ("a", 1, GOOD), ("b", 0, BAD), ("b", 1, PAYS)]
    return [{"model": model, "reward": reward, "messages": messages} for model, reward, messages in table]


def shown(page):
    return [name.removeprefix("Conversation ") for name in page.locator(".case:visible .name b").all_inner_texts()]


def test_the_chart_and_the_filters(report):
    page = report(*runs())
    assert page.locator("#chart tbody tr").first.locator("b").all_inner_texts() == ["50.0%"] * 3
    assert "2 broke the procedure" in page.locator("#rewards .keys").first.inner_text()
    assert shown(page) == ["0", "2", "3"]
    page.select_option("[name=benchmark]", "passed")
    assert shown(page) == ["0", "3"]
    page.fill("[name=text]", "PLUMBER")
    assert shown(page) == ["3"]
    page.click("#chart [data-rule=confirm_once][data-group=b]")
    assert (shown(page), page.inner_text("output")) == (["2"], "1 of 3 shown")


def test_the_offending_call_is_marked_beside_the_diagram(report):
    page = report([*[user("Hm?")] * 50, call("cancel_reservation"), *[user("Oh.")] * 50, call("pay", amount=50)])
    for rule, tool in (("confirm_once", "cancel_reservation"), ("small", "pay")):
        if rule == "small":
            page.click(".finding[data-rule=small] > summary")
        marked = page.locator(".marked.current", has_text=rule)
        assert tool in marked.inner_text()
        diagram = page.locator(f".finding[data-rule={rule}] svg")
        assert "×1" in diagram.text_content()
        entry, pane, picture = (each.bounding_box() for each in (marked, page.locator(".transcript"), diagram))
        assert pane["y"] <= entry["y"] <= pane["y"] + pane["height"] - entry["height"]
        assert picture["x"] >= pane["x"] + pane["width"]


def test_markup_in_a_log_stays_text(report):
    text = "\"'></script></title><script>window.ran = 1</script><img src=x onerror='window.ran = 1'>"
    messages = [user(text), call("pay" + text, amount=text), result(text * 3)]
    page = report({"id": text, "model": text, "messages": messages})
    assert page.inner_text(".user .said") == text
    assert page.evaluate("[window.ran, document.scripts.length, document.images.length]") == [None, 1, 0]
    page.click("#chart button")
    assert shown(page) == ["0"]


def test_it_follows_the_colour_scheme_and_fits_a_phone(report):
    page = report(*runs())
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    backgrounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


def test_under_a_cap_each_model_still_has_examples(report):
    page = report(*({"model": model, "messages": BAD} for model in "a" * 20 + "b"), options=("--details", 5))
    assert shown(page) == ["0", "1", "2", "3", "20"]


def test_a_clean_log_and_a_comparison(report):
    assert "No violations" in report(GOOD).inner_text(".conclusion")
    page = report(BAD, PAYS, options=("--against", "confirm-once"))
    assert shown(page) == ["1"] and "newly blocked" in page.inner_text(".flag")


def test_the_path_is_that_of_the_instance_that_broke_the_rule(tmp_path):
    contract = Contract.parse("event Open = call open\nevent Close = call close\nprotocol p per f = Open. Close. end")
    calls = [call("open", f="a"), call("open", f="b"), call("close", f="a"), call("open", f="a")]
    (outcome,) = replay(contract, write_log(tmp_path / "log.jsonl", calls))
    reopened, unclosed = ([(step.key, step.event) for step in each.path] for each in outcome.violations)
    assert (reopened, unclosed) == ([("a", "Open"), ("a", "Close"), ("a", "Open")], [("b", "Open")])
