import { button, byId, count, element, withCode } from "./dom.js";
import * as editor from "./editor.js";
import { playScript } from "./simulator.js";

const NOUNS = { error: "error", failed: "failing test", finding: "finding" };

// `clean` is the status when nothing is wrong. Notes are not wrong.
export function showProblems(problems, clean) {
  const notes = problems.filter(({ severity }) => severity === "note");
  const faults = problems.filter(({ severity }) => severity !== "note");
  editor.draw(faults);
  const counts = Object.keys(NOUNS)
    .map((severity) => [severity, problems.filter((problem) => problem.severity === severity).length])
    .filter(([, number]) => number);
  byId("status").className = counts.length ? `is-${counts[0][0]}` : "";
  byId("status").textContent = counts.map(([severity, number]) => count(number, NOUNS[severity])).join(", ") || clean;
  byId("problems").replaceChildren(...faults.map(item));
  byId("notes").hidden = !notes.length;
  byId("note-count").textContent = notes.length;
  byId("note-list").replaceChildren(...notes.map(item));
}

function item({ severity, message, hint, place, start, end, turns, mode = "enforce" }) {
  return element(
    "li",
    { className: `is-${severity}` },
    button(place, () => editor.select(start, end), { disabled: start === undefined, title: place }),
    element("span", {}, withCode(message), hint && element("span", { className: "quiet" }, " · ", withCode(hint))),
    turns?.length && button("Show me", () => playScript(turns, mode)),
  );
}
