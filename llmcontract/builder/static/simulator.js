// The conversation. Every verdict on it comes from the server's guard.

import { ask } from "./api.js";
import { onStep, setOpenCalls } from "./composer.js";
import { button, byId, count, element, notify, reporting, reveal, withCode } from "./dom.js";
import * as editor from "./editor.js";

const MAX_LOG_BYTES = 32 * 2 ** 20;
const MAX_CONTRACT_BYTES = 4_000_000;
const MAX_CHARACTERS_SHOWN = 4000;
const WHO = { user: "User", assistant: "Assistant", call: "Call", result: "Result", error: "Error", wait: "Wait", finish: "Finish" };
const VERDICTS = {
  allowed: "✓ allowed",
  approved: "✓ approved",
  refused: "✕ refused",
  broken: "✕ breaks a rule",
  held: "needs approval",
  warned: "warning",
  ignored: "ignored: its call did not run",
};

const list = byId("turns");
let turns = [];
let shown = null; // how many turns the diagrams follow; null for all
let follow = null; // the turn to bring into view once its verdict is in
let redraw = true; // the list is behind the conversation
let tests = [];
let logged = [];
let changed;

export const conversation = () => ({ turns, shown, mode: byId("mode").value });

export function onConversationChange(listener) {
  changed = listener;
}

export function playScript(script, mode) {
  turns = structuredClone(script);
  byId("mode").value = mode;
  update("first broken");
}

export function clearConversation() {
  playScript([], "enforce");
}

export function showTests(given) {
  if (JSON.stringify(given) === JSON.stringify(tests)) return;
  tests = given;
  listScripts();
}

// While the text does not compile, the last verdicts stay, greyed, until the conversation changes.
export function fadeOutcomes() {
  if (redraw) showOutcomes([]);
  list.className = "stale";
}

// Gives the rule that the turn in view broke or moved, if one has just come into view.
export function showOutcomes(outcomes) {
  list.className = "";
  redraw = false;
  const waiting = new Map();
  turns.forEach((turn, index) => {
    const ran = !["refused", "held"].includes(outcomes[index]?.status);
    if (turn.kind === "call" && ran) waiting.set(turn.id, turn);
    if (turn.kind === "result" || turn.kind === "error") waiting.delete(turn.id);
  });
  setOpenCalls([...waiting.values()]);
  const focused = [...list.children].findIndex((item) => item.contains(document.activeElement));
  const items = turns.map((turn, index) => turnItem(turn, outcomes[index] ?? {}, index));
  list.replaceChildren(...(items.length ? items : [invitation()]));
  items[focused]?.querySelector("button").focus({ preventScroll: true });
  byId("record").disabled = byId("clear").disabled = !turns.length;

  const index = follow === "first broken" ? Math.max(0, outcomes.findIndex(({ broken }) => broken.length)) : follow;
  follow = null;
  if (items[index]) reveal(items[index], list);
  if (outcomes[index]) byId("announcement").textContent = outcomes[index].feedback || outcomes[index].status;
  return outcomes[index]?.broken[0] ?? outcomes[index]?.moves[0]?.rule;
}

function invitation() {
  const hint = "Type what the user says, pick a call, or drop a log here. The rules follow along.";
  const play = () => {
    byId("scripts").value = "test 0";
    byId("scripts").focus();
    playScript(tests[0].turns, "enforce");
  };
  const example = tests.length && button("▶ Play an example", play, { className: "" });
  return element("li", { className: "empty" }, element("p", {}, hint), example);
}

function update(followed, upTo = null) {
  [follow, shown, redraw] = [followed, upTo, true];
  changed();
}

function turnItem(turn, { status = "", reading, feedback, moves = [] }, index) {
  const act = (change) => (event) => {
    event.stopPropagation();
    if (!turns.includes(turn)) return; // the list is about to be redrawn
    change();
    update(Math.min(index, turns.length - 1));
  };
  const verdict = VERDICTS[status] ?? (turn.kind === "finish" && status && "✓ nothing is owed");
  const head = element(
    "div",
    { className: "head" },
    button(WHO[turn.kind], null, { className: "plain who", title: "Show the rules as they stood after this step" }),
    turn.tool && element("code", {}, turn.tool),
    reading && element("span", { className: "tag", title: "How the consent classifier read it" }, reading),
    verdict && element("span", { className: "verdict" }, verdict),
    button("✕", act(() => turns.splice(turns.indexOf(turn), 1)), { className: "plain remove", ariaLabel: "Remove this step" }),
  );
  const words = { call: turn.args, wait: count(turn.seconds, "second") }[turn.kind] ?? turn.text ?? "";
  const cut = words.length > MAX_CHARACTERS_SHOWN ? `${words.slice(0, MAX_CHARACTERS_SHOWN)}…` : words;
  const place = shown === null || index < shown - 1 ? "" : index < shown ? "shown" : "later";
  return element(
    "li",
    { className: `turn ${status} ${place}`, onclick: () => getSelection().toString() || update(index, place === "shown" ? null : index + 1) },
    head,
    element("p", { className: turn.tool ? "words code" : "words" }, cut),
    moves.map(({ rule, from, to }) => element("p", { className: "move" }, `${rule}: ${from} → ${to}`)),
    feedback && element("div", { className: "feedback", title: "What the model is told" }, feedback.split("\n").map(told)),
    status === "held" && button("Approve", act(() => (turn.approved = true)), { className: "" }),
  );
}

// One line of feedback. A line about a rule starts `- name:`.
function told(line) {
  const [, rule, rest] = /^(?:- ([^\s]+): )?(.*)/s.exec(line);
  return element("p", {}, rule && element("b", {}, `${rule}: `), withCode(rest));
}

function listScripts() {
  const group = (label, options) => options.length && element("optgroup", { label }, options);
  const title = ({ id, broken }) => `Conversation ${id}${broken ? ` · ${count(broken, "step")} broke a rule` : ""}`;
  const options = [
    new Option(logged.length ? "Play a conversation…" : tests.length ? "Play a test…" : "No tests to play", ""),
    group("Log", logged.map((each, index) => new Option(title(each), `log ${index}`))),
    group("Tests", tests.map(({ name }, index) => new Option(name, `test ${index}`))),
  ];
  byId("scripts").replaceChildren(...options.filter(Boolean));
}

const openLog = reporting(async (file) => {
  if (file.size > MAX_LOG_BYTES) throw new Error("a log is limited to 32 MB here; `llmcontract replay` reads any size");
  const url = await new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(new Error(`${file.name} cannot be read`));
    reader.readAsDataURL(file);
  });
  const { conversations, notes } = await ask("read_log", {
    name: file.name,
    log: url.split(";base64,")[1] ?? "",
    source: editor.text(),
  });
  logged = conversations;
  listScripts();
  const first = Math.max(0, logged.findIndex(({ broken }) => broken));
  byId("scripts").value = `log ${first}`;
  playScript(logged[first].turns, "observe");
  const summary = `${count(logged.length, "conversation")}, of which ${logged.filter(({ broken }) => broken).length} broke a rule`;
  notify([summary, ...notes].join("; "), { stay: notes.length > 0 });
});

const openContract = reporting(async (file) => {
  if (file.size > MAX_CONTRACT_BYTES) throw new Error("a contract is limited to 1,000,000 characters");
  editor.replaceAll(await file.text());
  notify(`Loaded a copy of \`${file.name}\`. Ctrl-Z brings back what was there.`);
});

onStep((turn) => update(turns.push(turn) - 1));
byId("mode").onchange = () => update(null, shown);
byId("clear").onclick = () => {
  byId("scripts").value = "";
  clearConversation();
};
byId("scripts").onchange = ({ target }) => {
  const [source, index] = target.value.split(" ");
  if (source) playScript((source === "log" ? logged : tests)[index].turns, source === "log" ? "observe" : "enforce");
};
byId("record").onclick = reporting(async () => {
  const name = `simulated conversation ${(editor.text().match(/^test "simulated conversation/gm)?.length ?? 0) + 1}`;
  editor.addStatement((await ask("record", { name, turns, source: editor.text() })).text);
});
byId("open-log").onclick = () => byId("log-file").click();
byId("log-file").onchange = async ({ target }) => {
  if (target.files.length) await openLog(target.files[0]);
  target.value = "";
};

// Anywhere on the page, since a file dropped beside the simulator would otherwise replace the page.
for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    byId("simulator").classList.toggle("dropping", type === "dragover");
    const [file] = event.dataTransfer.files;
    if (type === "drop") (/\.proto$/i.test(file.name) ? openContract : openLog)(file);
  });
}
listScripts();
