"use strict";

const all = (selector) => [...document.querySelectorAll(selector)];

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

// Scrolls the lanes, and not the page, as little as brings a mark into view.
function reveal(lanes, mark) {
  const [frame, box] = [lanes, mark].map((each) => each.getBoundingClientRect());
  const heads = lanes.querySelector(".heads");
  const shift = (before, beyond) => Math.min(before, Math.max(0, beyond));
  lanes.scrollBy(
    shift(box.left - frame.left - heads.firstChild.offsetLeft, box.right - frame.left - lanes.clientWidth + 4),
    shift(box.top - frame.top - heads.offsetHeight, box.bottom - frame.top - lanes.clientHeight),
  );
}

function stepper(trace) {
  const find = (selector) => trace.querySelector(selector);
  const lanes = find(".lanes");
  const start = JSON.parse(trace.dataset.start);
  const steps = [...trace.querySelectorAll("ol > li")].map((item) => ({ item, changes: JSON.parse(item.dataset.changes) }));
  const within = (to) => Math.max(0, Math.min(steps.length, to));
  let count;

  // If not all of a step fits, what is revealed last stays: the first row that it fired.
  function follow() {
    // Whatever scrolls to the trace must leave room for its heading.
    const top = (trace.closest("details") ?? trace).offsetTop;
    trace.style.scrollMarginTop = `${trace.offsetTop - top}px`;
    trace.style.setProperty("--above", `${lanes.offsetTop - top}px`);
    const current = find(".current");
    if (!current) return lanes.scrollTo(0, 0);
    const marks = [...current.querySelectorAll(".note, .arrow span")].reverse();
    for (const mark of [...marks, current.querySelector(".note")]) if (mark) reveal(lanes, mark);
  }

  function draw(to = steps.length) {
    if (count === within(to)) return;
    count = within(to);
    const current = steps[count - 1]?.item;
    steps.forEach(({ item }, number) => {
      item.classList.toggle("current", item === current);
      item.classList.toggle("ahead", number >= count);
    });
    find("output").textContent = `Step ${count} of ${steps.length}`;
    find(".detail").replaceChildren(current?.querySelector("template").content.cloneNode(true) ?? element("p", "The initial state"));
    find(".state").replaceChildren(...drawState(start, steps, count));
    follow();
  }

  function go(to, held) {
    if (count === within(to)) return;
    // A key that is held down leaves one entry in the history.
    history[held ? "replaceState" : "pushState"](null, "", `#${trace.id}/${within(to)}`);
    draw(to);
    (trace.offsetHeight < innerHeight ? trace : lanes).scrollIntoView({ block: "nearest" });
  }

  function open(to) {
    trace.closest("details")?.setAttribute("open", "");
    draw(to);
    follow();
    trace.scrollIntoView();
    if (to !== undefined) lanes.scrollIntoView({ block: "nearest" });
    trace.focus({ preventScroll: true });
  }

  function press({ key, repeat }) {
    const to = { ArrowRight: count + 1, ArrowLeft: count - 1, j: count + 1, k: count - 1, Home: 0, End: steps.length }[key];
    if (to !== undefined) go(to, repeat);
    return to !== undefined;
  }

  steps.forEach(({ item }, number) => item.addEventListener("click", () => go(number + 1)));
  for (const button of trace.querySelectorAll("button")) {
    button.addEventListener("click", () => go(count + Number(button.dataset.by)));
  }
  trace.closest("details")?.addEventListener("toggle", follow);
  addEventListener("resize", follow);
  return { draw, open, press };
}

const steppers = new Map(all(".trace").map((trace) => [trace, stepper(trace)]));

// `#trace/3` is a step and `#trace` is the last one. At any other address each trace is as the page opens.
function arrive() {
  const [, id, step] = location.hash.match(/^#(.*?)(?:\/(\d+))?$/) ?? [];
  const named = steppers.get(document.getElementById(id));
  if (named) named.open(step && Number(step));
  else for (const { draw } of steppers.values()) draw();
}

for (const { draw } of steppers.values()) draw();
arrive();
addEventListener("hashchange", arrive);

// How much of a trace's height is on the screen, below the banner.
function showing(trace) {
  const { top, bottom } = trace.getBoundingClientRect();
  const banner = document.querySelector("header")?.offsetHeight ?? 0;
  return trace.closest("details:not([open])") ? 0 : Math.min(bottom, innerHeight) - Math.max(top, banner);
}

// The keys go to a trace on the screen: the one that has the focus, or else the one that shows most.
document.addEventListener("keydown", (event) => {
  if (event.altKey || event.ctrlKey || event.metaKey || event.target.closest("select, .wide")) return;
  const visible = [...steppers.keys()].filter((trace) => showing(trace) > 0).sort((a, b) => showing(b) - showing(a));
  const focused = visible.find((trace) => (trace.closest("details") ?? trace).contains(event.target));
  if (steppers.get(focused ?? visible[0])?.press(event)) event.preventDefault();
});

// A diagram opens at its full size, on its phases. One that is larger than the screen can be zoomed out.
for (const figure of all("figure")) {
  const [button, frame] = figure.children;
  const svg = frame.firstChild;
  const zoom = (out) => {
    button.setAttribute("aria-pressed", out);
    frame.scrollLeft = -svg.viewBox.baseVal.x - svg.querySelector("rect").width.baseVal.value / 2 - 8;
  };
  const offer = () => (button.hidden = svg.width.baseVal.value <= frame.clientWidth && svg.height.baseVal.value <= innerHeight);
  button.addEventListener("click", () => zoom(button.getAttribute("aria-pressed") === "false"));
  addEventListener("resize", offer);
  offer();
  zoom(false);
}

for (const rows of all(".rows")) {
  const filter = () => {
    const wanted = [...rows.querySelectorAll("select")].map((select) => select.value);
    const fits = (pair) => pair.every((number, at) => wanted[at] === "" || wanted[at] === String(number));
    const lines = [...rows.querySelectorAll("tbody tr")];
    for (const line of lines) line.hidden = wanted.some(Boolean) && !JSON.parse(line.dataset.cases).some(fits);
    rows.querySelector(".none").hidden = lines.some((line) => !line.hidden);
  };
  rows.addEventListener("change", filter);
  // After Back, the browser puts the choices back only once this script has run, and fires no change.
  addEventListener("pageshow", () => setTimeout(filter));
  filter();
}
