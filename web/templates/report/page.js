// Links, and captions under the pointer. Users' text only ever goes into `textContent`.

const $ = (id) => document.getElementById(id);
const nameOf = (id) => $(`topic-${id}`)?.querySelector(".name").textContent;

let dots;
const allDots = () => (dots ??= JSON.parse($("atlas").dataset.dots));

function pick(id) {
  for (const shape of $("atlas").children) shape.classList.toggle("picked", shape.dataset.topic === String(id));
}

// A merged topic's id is within its successor's entry. A retired one is only among the changes.
function reveal(hash) {
  if (!hash.startsWith("#topic-")) return;
  const topic = $(hash.slice(1))?.closest("details");
  if (topic?.hidden) {
    $("search").value = "";
    $("search").dispatchEvent(new Event("input"));
  }
  (topic ? Object.assign(topic, { open: true }) : $("changes")).scrollIntoView();
}
reveal(location.hash);
addEventListener("hashchange", () => reveal(location.hash));

addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (link?.dataset.topic) pick(link.dataset.topic);
  else if (link) reveal(link.hash);
  else if (event.target.closest("#atlas")) pick(dotAt(event)?.[2]);
});

// Where the pointer is, in the units of an SVG.
const within = (svg, { clientX, clientY }) => new DOMPoint(clientX, clientY).matrixTransform(svg.getScreenCTM().inverse());

// Of `items`, the one whose `place` is nearest to a point and within `reach` of it.
function nearest(items, place, { x, y }, reach) {
  let found;
  for (const item of items) {
    const [across, down] = place(item);
    const gap = Math.hypot(across - x, down - y);
    if (gap < reach) [found, reach] = [item, gap];
  }
  return found;
}

const dotAt = (event) => nearest(allDots(), (dot) => dot, within($("atlas"), event), 14);

function dotCaption(event) {
  const [, , id, unknown, text] = dotAt(event) ?? [];
  return text !== undefined && [unknown ? `Unknown, nearest to ${nameOf(id)}` : nameOf(id), text].filter(Boolean);
}

function barCaption(chart, event) {
  const values = chart.dataset.values.split("|");
  const step = Math.round(within(chart.querySelector("svg"), event).x);
  return step in values && [chart.closest("[data-steps]").dataset.steps.split("|")[step], values[step]];
}

let cells;
function cellCaption(event) {
  cells ??= JSON.parse($("heat").dataset.cells);
  const middle = ([row, column]) => [column + 0.5, row + 0.5];
  const [row, column, texts] = nearest(cells, middle, within($("heat"), event), 0.75) ?? [];
  const name = (side, place) => $(side).children[place].textContent;
  return texts && [`Label: ${name("down", row)}`, `Topic: ${name("across", column)}`, `Texts: ${texts.toLocaleString("en")}`];
}

let pointer;
function showCaption(event) {
  pointer = event;
  const figure = event.target.closest?.("#atlas, #heat, [data-values]");
  const caption = { atlas: dotCaption, heat: cellCaption }[figure?.id];
  const lines = caption ? caption(event) : figure && barCaption(figure, event);
  const tip = $("tip");
  tip.hidden = !lines;
  if (!lines) return;
  tip.replaceChildren(...lines.map((line) => Object.assign(document.createElement("div"), { textContent: line, dir: "auto" })));
  tip.style.left = "0";
  const { clientWidth } = document.documentElement;
  const above = event.clientY - tip.offsetHeight - 12;
  tip.style.top = `${above < 0 ? event.clientY + 20 : above}px`;
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 12, clientWidth - tip.offsetWidth - 4))}px`;
}
addEventListener("pointermove", showCaption);
addEventListener("pointerdown", showCaption);
// A mouse that rests while the page scrolls is over something else. A finger is over nothing.
addEventListener("scroll", () => {
  $("tip").hidden = true;
  if (pointer?.pointerType !== "mouse") return;
  const { clientX, clientY, pointerType } = pointer;
  showCaption({ clientX, clientY, pointerType, target: document.elementFromPoint(clientX, clientY) ?? document });
});
