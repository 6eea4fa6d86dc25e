import { ask, latest, takeToken } from "./api.js";
import { cardWidth, fadeCards, showCards } from "./cards.js";
import { asMenu, byId, count, notify, reporting } from "./dom.js";
import * as editor from "./editor.js";
import { startExports } from "./exporting.js";
import { showTools, startPalette } from "./palette.js";
import { showProblems } from "./problems.js";
import { fileName, keepDraft, startSaving } from "./saving.js";
import { takeShared } from "./share.js";
import * as simulator from "./simulator.js";

const PAUSE = 250; // milliseconds without typing, before the text is checked

let timer;
let compiled = null; // the editor's text, once it is known to compile
let drawnWidth;

const check = reporting(
  latest(async (outdated) => {
    const source = editor.text();
    drawnWidth = cardWidth();
    const answer = await ask("check", { source, width: drawnWidth, ...simulator.conversation() });
    if (outdated() || source !== editor.text()) return;
    if (answer.errors.length) {
      showProblems(answer.errors);
      fadeCards();
      simulator.fadeOutcomes();
      return;
    }
    simulator.showTests(answer.tests);
    showCards(answer, simulator.showOutcomes(answer.outcomes));
    showTools(answer.tools);
    if (compiled !== source) {
      compiled = source;
      showProblems([], "Compiles. Analysing…");
      review();
    }
  }),
);

const review = reporting(
  latest(async () => {
    const source = compiled;
    if (source === null) return;
    const { problems, passed } = await ask("review", { source });
    if (source === compiled) showProblems(problems, `✓ No problems${passed ? `, ${count(passed, "test")} passed` : ""}`);
  }),
);

function checkSoon() {
  clearTimeout(timer);
  timer = setTimeout(check, PAUSE);
}

const openShared = reporting(async () => {
  const shared = await takeShared();
  if (shared === null) return;
  editor.replaceAll(shared);
  const saving = fileName() ? ` Nothing is saved: Save would replace \`${fileName()}\` with it.` : "";
  notify(`This contract came from a link.${saving}`, { stay: Boolean(saving) });
});

function startPresets({ presets }) {
  const options = Object.entries(presets).map(([name, text]) => {
    const about = /^contract\s+\S+\s+"(.*)"/m.exec(text)?.[1];
    return new Option(about ? `${name}: ${about}` : name, name);
  });
  asMenu(byId("presets")).append(...options, new Option("empty"));
  byId("presets").onchange = ({ target }) => {
    editor.replaceAll(presets[target.value] ?? 'contract my-agent "What the agent does."\n');
    byId("editor").scrollTop = byId("cards").scrollTop = 0;
    notify(`Loaded \`${target.value}\`. Ctrl-Z brings back what was there.`);
    target.value = "";
    simulator.clearConversation();
  };
}

async function start() {
  takeToken();
  const session = await ask("start");
  startPresets(session);
  startPalette(session);
  startExports(session);
  editor.load(startSaving(session) ?? session.presets[session.preset]);
  keepDraft();
  editor.onChange(() => {
    compiled = null;
    keepDraft();
    checkSoon();
  });
  simulator.onConversationChange(check);
  addEventListener("resize", () => cardWidth() !== drawnWidth && checkSoon());
  addEventListener("hashchange", () => (takeToken() ? location.reload() : openShared()));
  await openShared();
  await check();
}

byId("tidy").onclick = reporting(async () => {
  const source = editor.text();
  const { text } = await ask("tidy", { source });
  if (source === editor.text() && text !== source) editor.replaceAll(text);
});
for (const close of document.querySelectorAll("[data-close]")) close.onclick = () => close.closest("dialog").close();
reporting(start)();
