// The tree of topics and a topic's texts. People's texts only ever become `textContent`.

import { $, call, copyOf, counted, number } from "./call.js";
import { editors } from "./edits.js";
import { fill } from "./text.js";

const POLL_MS = 1000;
const ALL = { id: null, name: "All texts", description: "", depth: 0, is_group: true };
const KEYS = { r: "rename", s: "split", j: "merge", g: "group", m: "move", a: "all", u: "undo" };

let tree = null;
// The topic or group that is open, and the texts of it that are listed.
let open = ALL;
let listed = [];
let currentText = 0;
const tickedNodes = new Set();
const tickedTexts = new Set();
// Each counts its requests, so that a reply which a later one overtook is dropped.
let treeRequests = 0;
let textRequests = 0;

const nodes = () => [{ ...ALL, size: tree.texts }, ...tree.nodes];
const nodeOf = (id) => nodes().find((node) => node.id === id);

function showTrouble(error) {
  const silent = "cctop does not answer. Every edit so far is saved. Start it again, and this page carries on.";
  $("trouble").textContent = error ? (error.status ? error.message : silent) : "";
  $("trouble").hidden = !error;
}

async function refresh() {
  const request = ++treeRequests;
  try {
    const next = await call("tree");
    if (request !== treeRequests) return;
    showTrouble(null);
    if (JSON.stringify(next) === JSON.stringify(tree)) return;
    tree = next;
    for (const id of tickedNodes) if (!nodeOf(id)) tickedNodes.delete(id);
    if (!nodeOf(open.id)) tickedTexts.clear();
    open = nodeOf(open.id) ?? ALL;
    showTree();
    await loadTexts();
  } catch (error) {
    showTrouble(error);
  }
}

function showTree() {
  $("basis").textContent = tree.texts === null ? "Reading the texts…" : `Sizes count ${counted(tree.texts, "text")}`;
  $("undo").firstChild.textContent = tree.last_edit ? `Undo ${tree.last_edit}` : "Undo";
  const wanted = $("filter").value.trim().toLowerCase();
  const rows = nodes().filter(({ name }) => name.toLowerCase().includes(wanted));
  $("tree").replaceChildren(
    ...rows.map((node) => {
      const row = Object.assign(copyOf("node"), { id: `node-${node.id}`, title: node.name, node });
      row.classList.toggle("group", node.is_group);
      row.style.setProperty("--depth", wanted ? 0 : node.depth);
      const path = node.parent === null || wanted ? "" : `${nodeOf(node.parent)?.name} > `;
      fill(row.querySelector(".name"), path && node.name.startsWith(path) ? node.name.slice(path.length) : node.name);
      row.querySelector(".size").textContent = node.size === null ? "" : number(node.size);
      return row;
    }),
  );
  showMarks();
}

async function loadTexts(offset = 0) {
  const request = ++textRequests;
  const page = await call("texts", { topic: open.id, search: $("search").value, order: $("order").value, offset });
  if (request !== textRequests) return;
  if (!offset) [listed, currentText, $("list").scrollTop] = [[], 0, 0];
  fill($("title"), open.name);
  $("own-id").textContent = open.id === null ? "" : `${open.is_group ? "group" : "topic"} ${open.id}`;
  $("description").textContent = open.description;
  $("phrases").replaceChildren(...page.phrases.map((phrase) => fill(document.createElement("bdi"), phrase)));
  const nearest = page.nearest.map(({ id, name }) => {
    const button = fill(document.createElement("button"), name);
    button.addEventListener("click", () => openNode(nodeOf(id)));
    return button;
  });
  $("nearest").replaceChildren(...(nearest.length ? ["Nearest:", ...nearest] : []));
  listed.push(...page.texts.map(([hash, text], place) => textRow(hash, text, offset + place)));
  $("list").replaceChildren(...listed);
  $("shown").textContent = tree.texts === null ? "" : `${number(listed.length)} of ${counted(page.total, "text")}`;
  $("more").hidden = listed.length >= page.total;
  showMarks();
}

function textRow(hash, { id, text, topic_id, confidence, second_topic_name }, place) {
  const row = Object.assign(copyOf("item"), { id: `text-${place}`, hash });
  fill(row.querySelector(".text"), text);
  const parts = [id && `id ${id}`, open.is_group && nodeOf(topic_id)?.name, `${Math.round(100 * confidence)}% sure`];
  if (confidence < 0.9 && second_topic_name) parts.push(`or ${second_topic_name}`);
  row.querySelector(".source").textContent = parts.filter(Boolean).join(" · ");
  return row;
}

// The ticks, the current rows, and which buttons can be used.
function showMarks() {
  const mark = (list, isCurrent, isTicked) => {
    for (const [place, row] of [...$(list).children].entries()) {
      row.ariaSelected = isTicked(row);
      if (row.classList.toggle("current", isCurrent(row, place))) $(list).setAttribute("aria-activedescendant", row.id);
    }
  };
  mark("tree", ({ node }) => node.id === open.id, ({ node }) => tickedNodes.has(node.id));
  mark("list", (_, place) => place === currentText, ({ hash }) => tickedTexts.has(hash));
  $("move").firstChild.textContent = tickedTexts.size ? `Move ${counted(tickedTexts.size, "text")}` : "Move";
  $("all").disabled = !listed.length;
  for (const [id, { applies }] of Object.entries(editors)) $(id).disabled = !applies(selection());
}

const selection = () => ({ tree, open, nodes: [...tickedNodes].map(nodeOf), texts: [...tickedTexts] });
const reload = (offset) => loadTexts(offset).catch(showTrouble);
const toggle = (set, value) => set.delete(value) || set.add(value);

function openNode(node) {
  if (!node || node.id === open.id) return;
  open = node;
  tickedTexts.clear();
  showMarks();
  $(`node-${node.id}`)?.scrollIntoView({ block: "nearest" });
  reload();
}

async function edit(id) {
  if ($(id).disabled) return;
  try {
    const message = await editors[id].run(selection());
    if (!message) return;
    tickedNodes.clear();
    tickedTexts.clear();
    await refresh();
    showMarks();
    $("news").textContent = message.replaceAll(/`(.*?)`/g, "“$1”");
    $("news").className = "fresh";
  } catch (error) {
    await refresh();
    $("news").textContent = `Nothing was changed: ${error.message}.`;
    $("news").className = "";
  }
}

function tickAll() {
  const areTicked = listed.every(({ hash }) => tickedTexts.has(hash));
  for (const { hash } of listed) tickedTexts[areTicked ? "delete" : "add"](hash);
  showMarks();
}

// Where an arrow, Home or End leads among so many rows.
function stepped(key, place, count) {
  const to = { ArrowDown: place + 1, ArrowUp: place - 1, PageDown: place + 10, PageUp: place - 10, Home: 0, End: count }[key];
  return to === undefined ? undefined : Math.max(0, Math.min(count - 1, to));
}

$("tree").addEventListener("keydown", (event) => {
  const rows = [...$("tree").children];
  const to = stepped(event.key, rows.findIndex(({ node }) => node.id === open.id), rows.length);
  if (to !== undefined) openNode(rows[to]?.node);
  else if (event.key === " ") open.id !== null && toggle(tickedNodes, open.id);
  else if (["Enter", "ArrowRight"].includes(event.key)) $("list").focus();
  else return;
  event.preventDefault();
  showMarks();
});
$("list").addEventListener("keydown", (event) => {
  const to = stepped(event.key, currentText, listed.length);
  if (to !== undefined) listed[(currentText = to)]?.scrollIntoView({ block: "nearest" });
  else if (event.key === " ") listed.length && toggle(tickedTexts, listed[currentText].hash);
  else if (event.key === "Enter") listed[currentText]?.classList.toggle("whole");
  else if (event.key === "ArrowLeft") $("tree").focus();
  else return;
  event.preventDefault();
  if (to === listed.length - 1 && !$("more").hidden) reload(listed.length);
  showMarks();
});
$("tree").addEventListener("click", ({ target }) => {
  const node = target.closest(".node")?.node;
  if (target.matches(".tick")) toggle(tickedNodes, node.id);
  else openNode(node);
  showMarks();
});
$("list").addEventListener("click", ({ target }) => {
  const row = target.closest(".item");
  if (!row) return;
  currentText = listed.indexOf(row);
  if (!target.closest(".text")) toggle(tickedTexts, row.hash);
  else if (getSelection().isCollapsed) row.classList.toggle("whole");
  showMarks();
});

$("filter").addEventListener("input", () => tree && showTree());
$("search").addEventListener("input", () => reload());
$("order").addEventListener("change", () => reload());
$("more").addEventListener("click", () => reload(listed.length));
$("all").addEventListener("click", tickAll);
for (const id of Object.keys(editors)) $(id).addEventListener("click", () => edit(id));
for (const [box, list] of [["filter", "tree"], ["search", "list"]]) {
  $(box).addEventListener("keydown", (event) => {
    if (!["Enter", "ArrowDown"].includes(event.key) || event.isComposing) return;
    event.preventDefault();
    if (list === "tree") openNode($("tree").firstChild?.node);
    $(list).focus();
  });
}
addEventListener("keydown", (event) => {
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, select, dialog")) return;
  // On a keyboard for another script, the key's place counts.
  const key = (/^[ -~]+$/.test(event.key) ? event.key : event.code.replace("Key", "")).toLowerCase();
  const box = { "/": "search", f: "filter" }[key];
  if (!box && !KEYS[key]) return;
  event.preventDefault();
  if (box) $(box).select();
  else $(KEYS[key]).click();
});

$("tree").focus();
for (;;) {
  await refresh();
  await new Promise((wake) => setTimeout(wake, POLL_MS));
}
