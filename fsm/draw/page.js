"use strict";

function element(name, text, className) {
  return Object.assign(document.createElement(name), { textContent: text, className: className || "" });
}

// The state after `count` steps, with the fields that the last of them changed.
function drawState(start, steps, count) {
  const owners = new Map();
  const put = (owner, field, entry) => owners.set(owner, (owners.get(owner) || new Map()).set(field, entry));
  for (const [owner, field, value] of start) put(owner, field, { value });
  steps.slice(0, count).forEach((step, number) => {
    for (const [owner, field, before, value] of step.changes) {
      put(owner, field, number === count - 1 ? { value, before } : { value });
    }
  });
  const changed = (fields) => [...fields.values()].some((entry) => "before" in entry);
  return [...owners].sort((a, b) => changed(b[1]) - changed(a[1])).flatMap(([owner, fields]) => {
    const list = element("dl", "");
    for (const [field, entry] of fields) {
      const mark = "before" in entry ? "changed" : "";
      list.append(element("dt", field, mark), element("dd", mark ? `${entry.before} → ${entry.value}` : entry.value, mark));
    }
    return [element("h5", owner), list];
  });
}

function stepper(trace) {
  const find = (selector) => trace.querySelector(selector);
  const start = JSON.parse(trace.dataset.start);
  const steps = [...trace.querySelectorAll("ol > li")].map((item) => ({ item, changes: JSON.parse(item.dataset.changes) }));
  let count = 0;

  function go(to, scroll) {
    count = Math.max(0, Math.min(steps.length, to));
    const current = steps[count - 1]?.item;
    steps.forEach(({ item }, number) => {
      item.classList.toggle("current", item === current);
      item.classList.toggle("ahead", number >= count);
    });
    find("output").textContent = `Step ${count} of ${steps.length}`;
    find(".detail").replaceChildren(current?.querySelector("template").content.cloneNode(true) ?? element("p", "The initial state"));
    find(".state").replaceChildren(...drawState(start, steps, count));
    if (scroll) (current ?? find(".heads")).scrollIntoView({ block: "nearest" });
  }

  steps.forEach(({ item }, number) => item.addEventListener("click", () => go(number + 1)));
  for (const button of trace.querySelectorAll("button")) {
    button.addEventListener("click", () => go(count + Number(button.dataset.by), true));
  }
  go(steps.length);
  return (key) => {
    const to = { ArrowRight: count + 1, ArrowLeft: count - 1, j: count + 1, k: count - 1, Home: 0, End: steps.length }[key];
    if (to !== undefined) go(to, true);
    return to !== undefined;
  };
}

const steppers = new Map([...document.querySelectorAll(".trace")].map((trace) => [trace, stepper(trace)]));

// The keys go to the trace that has the focus, or else to the first one on the screen.
document.addEventListener("keydown", (event) => {
  if (event.altKey || event.ctrlKey || event.metaKey || event.target.closest("select")) return;
  const visible = [...steppers.keys()].filter((trace) => {
    const { top, bottom } = trace.getBoundingClientRect();
    return trace.closest("details:not([open])") === null && bottom > 0 && top < innerHeight;
  });
  const focused = event.target.closest(".trace") ?? event.target.closest("details[open]")?.querySelector(".trace");
  if (steppers.get(focused ?? visible[0])?.(event.key)) event.preventDefault();
});

for (const link of document.querySelectorAll("a[href^='#trace']")) {
  link.addEventListener("click", () => {
    const details = document.getElementById(link.hash.slice(1));
    details.open = true;
    setTimeout(() => details.querySelector(".trace").focus({ preventScroll: true }));
  });
}

for (const rows of document.querySelectorAll(".rows")) {
  const filter = () => {
    const wanted = [...rows.querySelectorAll("select")].map((select) => select.value);
    const fits = (pair) => pair.every((number, at) => wanted[at] === "" || wanted[at] === String(number));
    const lines = [...rows.querySelectorAll("tbody tr")];
    for (const line of lines) line.hidden = wanted.some(Boolean) && !JSON.parse(line.dataset.cases).some(fits);
    rows.querySelector(".none").hidden = lines.some((line) => !line.hidden);
  };
  rows.addEventListener("change", filter);
  filter();
}
