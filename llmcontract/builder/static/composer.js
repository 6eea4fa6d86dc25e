// The form in which the next step of the conversation is typed.

import { byId } from "./dom.js";

const PROMPTS = {
  user: "What the user says",
  assistant: "What the assistant says",
  call: "Arguments, as JSON",
  result: "What the tool returned",
  wait: "Seconds",
};

const form = byId("composer");
const words = byId("words");
const drafts = {};
let kind = "user";
let tools = [];
let calls = [];

export function onStep(add) {
  byId("finish").onclick = () => add({ kind: "finish" });
  form.onsubmit = (event) => {
    event.preventDefault();
    try {
      add(read());
    } catch (error) {
      byId("composer-error").textContent = error.message;
      return;
    }
    if (kind !== "call") words.value = "";
    byId("failed").checked = false;
  };
}

export function setTools(given) {
  tools = given;
}

// The calls that were let through and have no result yet.
export function setOpenCalls(given) {
  calls = given.toReversed();
  byId("answers").replaceChildren(...calls.map((call, index) => new Option(`of ${call.tool}`, index)));
  if (!calls.length) byId("answers").append(new Option("No call is waiting for a result", ""));
}

export function composeCall(name) {
  choose("call");
  byId("tool").value = name;
  suggestArguments();
  words.focus();
}

function read() {
  if (kind === "call") {
    const tool = byId("tool").value.trim();
    if (!tool) throw new Error("Pick or type the tool to call.");
    return { kind, tool, args: checkedJson(words.value.trim() || "{}"), id: crypto.randomUUID() };
  }
  if (kind === "result") {
    const call = calls[byId("answers").value];
    if (!call) throw new Error("Only a call that was allowed has a result. Add one first.");
    return { kind: byId("failed").checked ? "error" : "result", tool: call.tool, id: call.id, text: words.value };
  }
  if (kind === "wait") {
    const seconds = Number(words.value);
    if (!(seconds > 0 && seconds < 1e10)) throw new Error("Type a number of seconds, such as 600.");
    return { kind, seconds };
  }
  if (!words.value.trim()) throw new Error(`Type what the ${kind} says.`);
  return { kind, text: words.value };
}

function checkedJson(text) {
  try {
    JSON.parse(text);
    return text;
  } catch {
    throw new Error('The arguments are not JSON. Write them like {"amount": 20}.');
  }
}

function choose(next) {
  drafts[kind] = words.value;
  kind = form.elements.kind.value = next;
  words.value = drafts[kind] ?? "";
  words.placeholder = PROMPTS[kind];
  words.className = kind === "call" || kind === "result" ? "code" : "";
  byId("tool").hidden = kind !== "call";
  byId("answers").hidden = byId("failed-label").hidden = kind !== "result";
  byId("composer-error").textContent = "";
}

function suggestArguments() {
  const tool = tools.find(({ name }) => name === byId("tool").value);
  if (tool) words.value = JSON.stringify(tool.example, null, 1).replace(/\n */g, " ");
}

byId("kinds").onchange = () => choose(form.elements.kind.value);
byId("tool").oninput = suggestArguments;
form.addEventListener("input", () => (byId("composer-error").textContent = ""));
words.onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  form.requestSubmit();
};
choose("user");
