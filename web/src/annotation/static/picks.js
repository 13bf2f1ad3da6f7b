// The list of topics beside a pick's text, and the box that searches it.

import { $, copyOf, counted } from "./call.js";
import { fill } from "./text.js";

// One for each digit but 0.
const OFFERED = 9;

let choices = [];
// What each button on show would pick.
let offered = [];
let marked = 0;
let isClosed = false;
// The names that are ticked, the main one first, or null while a pick is of one topic.
let ticked = null;
let submit = () => {};

const fold = (name) => name.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().trim().replace(/\s+/g, " ");
const typed = () => $("search").value.trim();

export function onPick(handler) {
  submit = handler;
}

// Returns the action that choosing a name stands for, unless it only ticks the name.
function choose(name) {
  if (!ticked) return { picks: [name] };
  ticked = ticked.includes(name) ? ticked.filter((other) => other !== name) : [...ticked, name];
  if (!choices.some((choice) => choice.name === name)) choices = [{ name, example: "A new topic" }, ...choices];
  $("search").value = "";
  offer();
  return null;
}

// Starts ticking, and then saves what is ticked.
function several() {
  if (ticked?.length) return { picks: ticked };
  ticked = ticked ? null : [];
  offer();
  return null;
}

const send = (action) => action && submit(action);

export function showChoices(ranked, closed) {
  [choices, isClosed, ticked] = [ranked, closed, null];
  $("search").placeholder = closed ? "Type to find a topic" : "Type to find a topic, or to name a new one";
  $("search").value = "";
  // A phone's keyboard would cover the text.
  if (matchMedia("(hover: hover)").matches && !document.activeElement.matches("input, dialog *")) $("search").focus();
  offer();
}

// A colleague's new topic goes to the end, so that no digit changes its meaning under a finger.
export function addChoices(ranked) {
  const known = new Set(choices.map(({ name }) => name));
  const added = ranked.filter(({ name }) => !known.has(name));
  choices = [...choices, ...added];
  if (added.length && !typed()) offer();
}

function matches(wanted) {
  const words = wanted.split(" ");
  const found = choices.filter(({ name }) => words.every((word) => fold(name).includes(word)));
  const rank = ({ name }) => (fold(name) === wanted ? 0 : fold(name).startsWith(wanted) ? 1 : 2);
  return found.sort((a, b) => rank(a) - rank(b));
}

function offer() {
  const wanted = fold(typed());
  const found = wanted ? matches(wanted) : choices;
  const isNew = wanted && !isClosed && !found.some(({ name }) => fold(name) === wanted);
  offered = found.slice(0, isNew ? OFFERED - 1 : OFFERED);
  const hidden = found.length - offered.length;
  if (isNew) offered.push({ name: typed(), example: "A new topic", isNew });
  const buttons = offered.map(({ name, example, isNew }, place) => {
    const button = copyOf("choice");
    button.classList.toggle("fresh", !!isNew);
    button.querySelector("kbd").textContent = wanted ? "↵" : place + 1;
    fill(button.querySelector(".name"), name);
    fill(button.querySelector(".example"), example);
    button.title = example;
    // The second click of a double click would answer the next question.
    button.addEventListener("click", (event) => event.detail < 2 && send(choose(name)));
    if (ticked) button.ariaPressed = ticked.includes(name);
    return button;
  });
  $("choices").replaceChildren(...buttons);
  $("choices").classList.toggle("searching", !!wanted);
  $("choices").scrollTop = 0;
  mark(wanted ? 0 : -1);
  $("several").firstChild.textContent = !ticked ? "Several topics" : ticked.length ? `Save ${counted(ticked.length, "topic")}` : "One topic";
  if (ticked) $("hint").textContent = ticked.length ? `Ticked: ${ticked.join(" · ")}` : "Tick each topic that applies, the main one first.";
  else if (!choices.length) $("hint").textContent = "There are no topics yet. Type a name for this text's topic, and press Enter.";
  else $("hint").textContent = hidden ? `Type to search ${counted(hidden, "more topic")}.` : "";
}

function mark(place) {
  marked = place;
  [...$("choices").children].forEach((button, other) => button.classList.toggle("marked", other === place));
  $("choices").children[place]?.scrollIntoView({ block: "nearest" });
}

// Returns the action that a key stands for in a pick, if it is one that the page should take.
// Letters always type, so with an empty box the digits choose, and 0 and the minus key skip and undo.
export function pickKey(event) {
  const isElsewhere = event.target.closest("dialog, #filter");
  if (isElsewhere || event.isComposing || event.altKey) return null;
  const isEmpty = !$("search").value;
  if (event.ctrlKey || event.metaKey) return isEmpty && event.key === "z" ? "undo" : null;
  // A name that starts with a digit is typed after a space.
  if (isEmpty && /^[0-9-]$/.test(event.key)) {
    event.preventDefault();
    const choice = offered[event.key - 1];
    return { 0: "skip", "-": "undo" }[event.key] ?? (choice ? choose(choice.name) : null);
  }
  if (isEmpty && event.key === "+") {
    event.preventDefault();
    return several();
  }
  if (event.key === "Enter" && !event.target.closest("a, button, summary")) {
    return offered[marked] ? choose(offered[marked].name) : ticked?.length ? several() : null;
  }
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (step && event.target === $("search") && offered.length) {
    event.preventDefault();
    mark((Math.max(marked + step, -1) + offered.length) % offered.length);
  } else if (event.key === "Escape") {
    $("search").value = "";
    offer();
  } else if ([...event.key].length === 1 && event.key !== " ") {
    $("search").focus();
  }
  return null;
}

$("search").addEventListener("input", offer);
// A click leaves the focus in the box.
for (const id of ["choices", "several"]) $(id).addEventListener("mousedown", (event) => event.preventDefault());
$("several").addEventListener("click", (event) => event.detail < 2 && send(several()));
