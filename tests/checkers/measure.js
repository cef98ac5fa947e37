// What the tests of the page measure in the browser. Each function lists what is wrong, so an empty list is a pass.
({
  // Labels of diagrams that are small as drawn, out of their frame or their phase, or under another label or a line.
  badLabels: () => [...document.querySelectorAll("svg")].flatMap((svg) => {
    const labels = [...svg.querySelectorAll("text")].map((text) => [text, text.getBBox()]);
    const shapes = (name) => [...svg.querySelectorAll(name)];
    const holds = (a, b) => a.x <= b.x && b.x + b.width <= a.x + a.width && a.y <= b.y && b.y + b.height <= a.y + a.height;
    const shared = (a, b, at, size) => Math.min(a[at] + a[size], b[at] + b[size]) - Math.max(a[at], b[at]);
    const meet = (a, b) => shared(a, b, "x", "width") > 0 && shared(a, b, "y", "height") > 0.5;
    const strokes = shapes(".edge").flatMap((path) => {
      let [x, y] = path.getAttribute("d").match(/-?\d+/g).map(Number);
      return [...path.getAttribute("d").matchAll(/([HV])(-?\d+)/g)].map(([, way, to]) => {
        const [fromX, fromY] = [x, y];
        [x, y] = way === "H" ? [Number(to), y] : [x, Number(to)];
        return { x: Math.min(x, fromX), y: Math.min(y, fromY), width: Math.abs(x - fromX) + 1, height: Math.abs(y - fromY) + 1 };
      });
    });
    const boxes = shapes("rect").map((rect) => rect.getBBox());
    return labels.flatMap(([text, box]) => Object.entries({
      small: parseFloat(getComputedStyle(text).fontSize) * text.getScreenCTM().a < 11,
      clipped: !holds(svg.viewBox.baseVal, box),
      covered: labels.some(([other, its]) => other !== text && meet(box, its)) || strokes.some((line) => meet(box, line)),
      misplaced: text.matches(".phase") ? !boxes.some((each) => holds(each, box)) : boxes.some((each) => meet(each, box)),
    }).filter(([, wrong]) => wrong).map(([how]) => `${how}: ${text.textContent}`));
  }),

  // Words that begin on one line and end on another.
  brokenWords() {
    const broken = [];
    const walker = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
    const range = new Range();
    while (walker.nextNode()) {
      const node = walker.currentNode;
      const isName = node.parentElement.matches("td, td > a") && !node.data.includes(" ");
      for (const { 0: word, index } of node.data.matchAll(isName ? /[\w-]{2,}/g : /\w{2,}/g)) {
        range.setStart(node, index);
        range.setEnd(node, index + word.length);
        if (range.getClientRects().length > 1) broken.push(word);
      }
    }
    return broken;
  },

  // What paper would lose: whatever is folded away, scrolls, or stands out beyond the margin.
  unprinted: () => [...document.querySelectorAll("main :is(.wide, .lanes, aside, table, svg, .note, .arrow, .finding, td, dd)")]
    .filter((each) => each.textContent && (
      !each.checkVisibility()
      || each.getBoundingClientRect().right > innerWidth + 1
      || (!each.matches("svg, .arrow") && each.scrollWidth > each.clientWidth + 1)
      || (each.matches(".wide, .lanes, aside") && each.scrollHeight > each.clientHeight + 1)
    ))
    .map((each) => `${each.tagName} ${each.textContent.slice(0, 40)}`),
})
