// A link holds `#contract=1.DATA`: the format's version, then the text, deflated and in URL-safe base 64.

import { byId, copy, reporting } from "./dom.js";
import * as editor from "./editor.js";

const MAX_BYTES = 4_000_000;

async function encode(text) {
  const deflated = new Blob([text]).stream().pipeThrough(new CompressionStream("deflate-raw"));
  const bytes = new Uint8Array(await new Response(deflated).arrayBuffer());
  const base64 = btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
  return `1.${base64.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "")}`;
}

async function decode(data) {
  const bytes = Uint8Array.from(atob(data.replaceAll("-", "+").replaceAll("_", "/")), (each) => each.charCodeAt(0));
  let size = 0;
  const limit = new TransformStream({
    transform(chunk, next) {
      if ((size += chunk.length) > MAX_BYTES) throw new RangeError();
      next.enqueue(chunk);
    },
  });
  const inflated = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate-raw"));
  return new Response(inflated.pipeThrough(limit)).text();
}

// The contract in the address, if there is one. It leaves the address, which would go stale with the first edit.
export async function takeShared() {
  const shared = new URLSearchParams(location.hash.slice(1)).get("contract");
  if (shared === null) return null;
  history.replaceState(null, "", location.pathname);
  if (!shared.startsWith("1.")) throw new Error("this link is damaged, or comes from a newer llmcontract");
  try {
    return await decode(shared.slice(2));
  } catch {
    throw new Error("this link was cut short or damaged, or holds more than 4 MB");
  }
}

byId("share").onclick = reporting(async () => {
  byId("link").value = `${location.origin}/#contract=${await encode(editor.text())}`;
  byId("share-dialog").showModal();
  byId("link").select();
});
byId("link-copy").onclick = reporting(({ target }) => copy(byId("link").value, target));
