import { byId, element, reveal } from "./dom.js";
import { highlight } from "./highlight.js";

const area = byId("source");
const lines = byId("lines");
const largeChanges = [];
let drawn = []; // what each line on the page was drawn from

export const text = () => area.value;

export function onChange(listener) {
  area.addEventListener("input", () => {
    draw();
    listener();
  });
}

export function load(source) {
  area.value = source;
  area.setSelectionRange(0, 0);
  draw();
}

export function replaceAll(source) {
  const before = area.value;
  area.focus({ preventScroll: true });
  setText(source);
  largeChanges.push({ before, after: area.value });
}

// Rules go after the last statement that is no test, since events count in the order declared. Tests go last.
export function addStatement(statement) {
  const source = area.value;
  const tests = statement.startsWith("test ") ? null : /^(?:#.*\n)*test\s+"/m.exec(source);
  const onlyTestsFollow = tests && !/^(event|import)\s/m.test(source.slice(tests.index));
  const at = onlyTestsFollow ? tests.index : source.length;
  const before = source.slice(0, at);
  const gap = !before || before.endsWith("\n\n") ? "" : before.endsWith("\n") ? "\n" : "\n\n";
  replace(at, at, gap + statement + (onlyTestsFollow ? "\n" : ""));
  const end = at + gap.length + statement.length - 1;
  select(end, end);
}

export function select(start, end) {
  area.focus({ preventScroll: true });
  area.setSelectionRange(start, end);
  reveal(lines.children[area.value.slice(0, start).split("\n").length - 1], byId("editor"));
  byId("editor").scrollIntoView({ block: "nearest" });
}

// Redraws the lines that differ, with `problems` underlined and the first error spelt out under its line.
export function draw(problems = []) {
  const placed = problems.filter((problem) => problem.start !== undefined);
  const firstError = placed.find((problem) => problem.severity === "error");
  let offset = 0;
  const wanted = area.value.split("\n").map((line) => {
    const here = placed.filter(({ start }) => start >= offset && start <= offset + line.length);
    const marks = here.map(({ start, end, severity }) => ({
      start: Math.max(0, Math.min(start - offset, line.length - 1)),
      end: Math.min(Math.max(end, start + 1) - offset, line.length),
      severity,
    }));
    offset += line.length + 1;
    const bubble = here.includes(firstError) && [firstError.message, firstError.hint].filter(Boolean).join(": ");
    return JSON.stringify([line, marks, bubble]);
  });

  const shared = Math.min(drawn.length, wanted.length);
  let head = 0;
  let tail = 0;
  while (head < shared && drawn[head] === wanted[head]) head++;
  while (head + tail < shared && drawn.at(-1 - tail) === wanted.at(-1 - tail)) tail++;
  for (const stale of [...lines.children].slice(head, drawn.length - tail)) stale.remove();
  const fresh = document.createDocumentFragment();
  for (const each of wanted.slice(head, wanted.length - tail)) fresh.append(drawLine(...JSON.parse(each)));
  lines.insertBefore(fresh, lines.children[head] ?? null);
  drawn = wanted;
  area.scrollTop = 0;
}

function drawLine(line, marks, bubble) {
  const note = bubble && element("div", { className: "bubble" }, bubble.replaceAll("`", ""));
  return element("div", { className: marks.length ? "line flagged" : "line" }, highlight(line, marks), note);
}

// Only execCommand keeps the browser's undo history, and it takes seconds over many lines. So we undo large changes.
function replace(start, end, inserted) {
  area.focus({ preventScroll: true });
  area.setSelectionRange(start, end);
  if (inserted.length < 1000 && document.execCommand("insertText", false, inserted)) return;
  const before = area.value;
  setText(before.slice(0, start) + inserted + before.slice(end));
  largeChanges.push({ before, after: area.value });
}

function setText(source) {
  const top = byId("editor").scrollTop;
  area.value = source;
  area.setSelectionRange(0, 0);
  area.dispatchEvent(new Event("input"));
  byId("editor").scrollTop = top;
}

area.addEventListener("keydown", (event) => {
  const undoes = event.key === "z" && (event.ctrlKey || event.metaKey) && !event.shiftKey;
  if (!undoes || largeChanges.at(-1)?.after !== area.value) return;
  event.preventDefault();
  setText(largeChanges.pop().before);
});

area.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.isComposing || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  const line = area.value.slice(0, area.selectionStart).split("\n").at(-1);
  const indent = /^[ \t]*/.exec(line)[0] + (/[={([]\s*$/.test(line) ? "  " : "");
  replace(area.selectionStart, area.selectionEnd, `\n${indent}`);
  reveal(lines.children[area.value.slice(0, area.selectionStart).split("\n").length - 1], byId("editor"));
});
