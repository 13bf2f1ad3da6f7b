// The search, and captions under the pointer. Users' text only ever goes into `textContent`.

const $ = (id) => document.getElementById(id);
const topics = [...$("list").children];
const nameOf = (id) => $(`topic-${id}`)?.querySelector(".name").textContent;
const plain = (text) => text.normalize("NFKC").toLowerCase();

$("show-all").addEventListener("click", () => $("topics").classList.add("whole"));

let wordsOfTopics;
$("search").addEventListener("input", () => {
  const words = (topic) => [...topic.querySelectorAll(".id, .name, .phrases, li")].map((part) => part.textContent);
  wordsOfTopics ??= topics.map((topic) => plain(words(topic).join(" ")));
  const wanted = plain($("search").value).split(/\s+/);
  topics.forEach((topic, place) => (topic.hidden = !wanted.every((word) => wordsOfTopics[place].includes(word))));
  $("topics").classList.toggle("whole", wanted.some(Boolean));
  $("no-match").hidden = topics.some((topic) => !topic.hidden);
});

function pick(id) {
  for (const shape of $("atlas").children) shape.classList.toggle("picked", shape.dataset.topic === String(id));
}

// A former topic has no entry to open.
function reveal(hash) {
  const topic = hash.startsWith("#topic-") && $(hash.slice(1));
  if (topic) Object.assign(topic, { hidden: false, open: true }).scrollIntoView();
}
reveal(location.hash);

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

let dots;
function dotAt(event) {
  dots ??= JSON.parse($("atlas").dataset.dots);
  return nearest(dots, (dot) => dot, within($("atlas"), event), 14);
}

function dotCaption(event) {
  const [, , id, unknown, text] = dotAt(event) ?? [];
  return text !== undefined && [unknown ? `Unknown, nearest to ${nameOf(id)}` : nameOf(id), text];
}

function barCaption(chart, event) {
  const values = chart.dataset.values.split("|");
  const step = Math.round(within(chart.querySelector("svg"), event).x);
  return step in values && [chart.closest("[data-steps]").dataset.steps.split("|")[step], values[step]];
}

let heat;
function cellCaption(event) {
  const [labels, ids, cells] = (heat ??= JSON.parse($("heat").dataset.cells));
  const middle = ([row, column]) => [column + 0.5, row + 0.5];
  const [row, column, texts] = nearest(cells, middle, within($("heat"), event), 0.7 + ids.length / 100) ?? [];
  return texts && [`Label: ${labels[row]}`, `Topic: ${nameOf(ids[column])}`, `Texts: ${texts.toLocaleString("en")}`];
}

function showCaption(event) {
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
addEventListener("scroll", () => ($("tip").hidden = true));
