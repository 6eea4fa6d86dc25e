"use strict";
const form = document.getElementById("filters");
const cases = [...document.querySelectorAll(".case")];
const texts = new Map();

const chosen = (name) => form.elements[name]?.value ?? "";

function textOf(item) {
  if (!texts.has(item)) texts.set(item, `${item.firstChild.title} ${item.textContent}`.toLowerCase());
  return texts.get(item);
}

function filter() {
  const [rule, group, benchmark] = ["rule", "group", "benchmark"].map(chosen);
  const words = chosen("text").toLowerCase().split(/\s+/).filter(Boolean);
  for (const item of cases) {
    item.hidden = !(
      (!rule || item.dataset.rules.split(" ").includes(rule)) &&
      (!group || item.dataset.group === group) &&
      (!benchmark || item.dataset.benchmark === benchmark) &&
      words.every((word) => textOf(item).includes(word))
    );
    if (rule && item.open) reveal(item);
  }
  form.elements.count.value = `${cases.filter((item) => !item.hidden).length} of ${cases.length} shown`;
}

// Opens one finding, and brings its place in the transcript into view.
function show(item, finding) {
  for (const each of item.querySelectorAll(".finding")) each.open = each === finding;
  const transcript = item.querySelector(".transcript");
  for (const entry of transcript.querySelectorAll(".marked")) {
    const current = entry.dataset.position === finding.dataset.position;
    entry.classList.toggle("current", current);
    if (current) transcript.scrollTop = entry.offsetTop - Math.max(transcript.clientHeight * 0.8 - entry.offsetHeight, 0);
  }
}

function reveal(item) {
  const findings = [...item.querySelectorAll(".finding")];
  show(item, findings.find((each) => each.dataset.rule === chosen("rule")) ?? findings[0]);
}

for (const item of cases) {
  item.addEventListener("toggle", () => item.open && reveal(item));
  item.addEventListener("click", ({ target }) => {
    const entry = target.closest(".marked");
    if (entry) {
      const finding = item.querySelector(`.finding[data-position="${entry.dataset.position}"]`);
      if (!entry.classList.contains("current")) show(item, finding);
    }
  });
  for (const finding of item.querySelectorAll(".finding")) {
    finding.addEventListener("toggle", () => finding.open && item.open && show(item, finding));
  }
}

if (form) {
  form.addEventListener("input", filter);
  form.addEventListener("submit", (event) => event.preventDefault());
  for (const bar of document.querySelectorAll("#chart button")) {
    bar.addEventListener("click", () => {
      form.reset();
      for (const name of ["rule", "group"]) if (form.elements[name]) form.elements[name].value = bar.dataset[name] ?? "";
      filter();
      document.getElementById("cases").scrollIntoView();
    });
  }
  filter();
  cases[0].open = true;
}
