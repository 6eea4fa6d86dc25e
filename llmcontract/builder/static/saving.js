// FILE is written only when Save is pressed. Until then a draft lives in the tab, so a reload loses nothing.

import { ask } from "./api.js";
import { byId, notify, reporting } from "./dom.js";
import * as editor from "./editor.js";

const CONFLICT = 409;
let file = null; // its name, and the text and version that the editor started from
let kept = {}; // beside the draft: what it is a draft of

// Gives the text to start with, if there is a draft or a file.
export function startSaving(session) {
  file = session.file;
  byId("save").hidden = !file;
  const draft = JSON.parse(sessionStorage.getItem("draft"));
  if (session.locked) {
    notify("to reach your file and tools, open the address that `llmcontract builder` printed", { stay: true });
    kept = draft ?? {}; // it belongs to the builder as that address shows it
    return draft?.text;
  }
  kept = { subject: session.subject };
  if (draft?.subject !== session.subject || draft.text === draft.file?.text) return file?.text;
  if (file && draft.file) file = draft.file; // so that a change on disk since then is still noticed
  return draft.text;
}

export function keepDraft() {
  byId("file-state").textContent = file ? `${file.name} · ${isUnsaved() ? "not saved" : "saved"}` : "";
  document.title = `${file ? `${isUnsaved() ? "• " : ""}${file.name} · ` : ""}llmcontract builder`;
  try {
    sessionStorage.setItem("draft", JSON.stringify({ file, ...kept, text: editor.text() }));
  } catch {
    sessionStorage.removeItem("draft"); // the storage is full, and an older draft would mislead
  }
}

export const fileName = () => file?.name;

const isUnsaved = () => editor.text() !== file.text;

async function onDisk() {
  byId("conflict-dialog").close();
  const session = await ask("start");
  if (!session.file) throw new Error("the builder was restarted; open the address that it printed");
  return session.file;
}

async function save(version) {
  const text = editor.text();
  try {
    file = { ...file, text, ...(await ask("save", { source: text, version })) };
  } catch (error) {
    if (error.status !== CONFLICT) throw error;
    byId("conflict-dialog").showModal();
  }
  keepDraft();
}

let saving = Promise.resolve(); // one at a time, or a second press would conflict with the first
const pressSave = () => (saving = saving.then(reporting(() => save(file.version))));

byId("save").onclick = pressSave;
byId("overwrite").onclick = reporting(async () => save((await onDisk()).version));
byId("reload").onclick = reporting(async () => {
  file = await onDisk();
  editor.replaceAll(file.text ?? "");
  keepDraft();
});
addEventListener("keydown", (event) => {
  if (event.key !== "s" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  if (file) pressSave();
  else notify("there is no file to save to: use Export, or start `llmcontract builder FILE`");
});
addEventListener("beforeunload", (event) => file && isUnsaved() && event.preventDefault());
