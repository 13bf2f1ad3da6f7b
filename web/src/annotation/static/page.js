// The question, the keys and the calls to cctop. People's texts only ever become `textContent`.

import { $, browserStorage, call, counted, storageLasts, tabStorage } from "./call.js";
import { showAdvice, showSteps, showTopics } from "./overview.js";
import { addChoices, onPick, pickKey, showChoices } from "./picks.js";
import { fillLines } from "./text.js";

const KEYS = { s: "same", y: "same", d: "different", n: "different", k: "skip", u: "undo", z: "undo" };
const POLL_MS = 1000;
const WAITING_POLL_MS = 200;
// Above this many characters, both texts are set smaller.
const LONG_TEXT = 220;
const NEEDS_NAME = 428;
// Nobody reads a question sooner, so what comes earlier is a double tap or a key that bounced.
const UNSEEN_MS = 300;
const ANSWERS = ["same", "different", "skip"];

const session = crypto.getRandomValues(new Uint32Array(3)).join("-");
let view = null;
let overview = null;
let overviewVersion = 0;
let shownQuestion = "";
let unseenTimer;
// Counts the actions sent, so that a poll which one of them overtook is dropped.
let actions = 0;
let saving = false;
// An action's failure stays on show until the next action, though polls succeed.
let failure = null;

// A name is kept for each link: for this tab, and for those that open later.
const nameKey = () => `by ${browserStorage.token}`;
const ownName = () => tabStorage[nameKey()] ?? browserStorage[nameKey()];
const keepName = (name) => (tabStorage[nameKey()] = browserStorage[nameKey()] = name);

function takeLink() {
  const link = new URLSearchParams(location.hash.slice(1));
  if (!link.get("token")) return;
  browserStorage.token = link.get("token");
  if (link.get("by") && !ownName()) keepName(link.get("by"));
  if (storageLasts) history.replaceState(null, "", location.pathname);
}

async function takeTurn(action) {
  const next = await call("turn", { session, by: ownName(), typed: browserStorage.by, action });
  if (!tabStorage[nameKey()]) keepName(next.by);
  return next;
}

async function poll() {
  const before = actions;
  try {
    if (saving) return;
    const next = await takeTurn();
    if (actions === before) show(next);
    if (next.overview !== overviewVersion) {
      overview = await call("overview");
      overviewVersion = next.overview;
      showTopics(overview, view);
      showAdvice(overview, view);
    }
  } catch (error) {
    if (actions === before) showError(error);
  }
}

async function act(action) {
  // A pick is open whenever a skip is.
  const button = $(action.picks ? "skip" : action);
  if (saving || button.disabled || button.ariaDisabled) return;
  saving = true;
  actions += 1;
  if (!action.picks) button.animate({ scale: [0.96, 0.96] }, 120);
  try {
    const next = await takeTurn([view.turn, action]);
    const expired = next.turn !== view.turn && next.turn !== (view.turn + 1) >>> 0;
    failure = next.failure ?? (expired ? "That was not saved: the question had expired. Here is a new one." : null);
    show(next);
  } catch (error) {
    showError(error);
  } finally {
    saving = false;
  }
}

function write(id, text) {
  // Rewriting equal text would drop a selection, and have a screen reader repeat it.
  if ($(id).textContent !== text) $(id).textContent = text;
}

function showTrouble(message) {
  write("trouble", message ?? "");
  $("trouble").hidden = !message;
}

function enable(answering, undoing) {
  for (const action of ANSWERS) $(action).disabled = !answering;
  $("undo").disabled = !undoing;
}

function showError(error) {
  enable(false, false);
  if (error.status === NEEDS_NAME) return askName();
  const silent = "cctop does not answer. Every answer up to this question is saved. Start it again, and this page carries on.";
  showTrouble(error.status ? error.message : silent);
  if (!view) showPause("Not connected", "", false);
}

function show(next) {
  view = next;
  showTrouble(view.paused ?? failure);
  enable(view.question && !view.paused, view.last && !view.paused);
  write("answered", counted(view.answered, view.goal ? "audit answer" : "answer"));
  write("file", view.file);
  write("person", view.by);
  write("others", view.others.length ? `Also here: ${view.others.join(", ")}` : "");
  write("undo-label", view.last ? `Undo “${view.last}”` : "Undo");
  write("notice-text", view.notice?.[1] ?? "");
  $("notice").hidden = !view.notice || String(view.notice[0]) === tabStorage.dismissed;
  $("views").hidden = !view.editable;
  $("tally").hidden = $("person").hidden = false;
  showQuestion();
  showSteps(view.steps);
  showAdvice(overview, view);
}

function showQuestion() {
  const { question, ready, goal, answered, others, result } = view;
  $("texts").hidden = !question;
  $("pause").hidden = !!question;
  $("again").hidden = !question?.again;
  if (!question) {
    shownQuestion = "";
    if (result) showPause(answered >= goal ? "The audit is complete" : "The audit has no more questions", result, false);
    else if (!ready && goal) showPause("The model is placing your texts", "The terminal shows how long that takes.", true);
    else if (!ready) showPause("Reading your texts", "The first question comes in a few seconds.", true);
    else showPause("Nothing is left to ask", others.length ? "Others may still hold a question each." : "", false);
    return;
  }
  const { texts, again, choices } = question;
  if (shownQuestion === JSON.stringify([texts, again])) return choices && addChoices(choices);
  shownQuestion = JSON.stringify([texts, again]);
  holdAnswers();
  showKind(choices, question.closed);
  const isLong = ({ text }) => text.length > LONG_TEXT || text.split("\n").length > 5;
  $("texts").classList.toggle("long", texts.some(isLong));
  texts.forEach(({ id, text, cut, dropped }, side) => {
    const card = $("texts").children[side];
    fillLines(card.querySelector(".text"), cut ? `${text}…` : text, dropped);
    card.querySelector(".legend").hidden = !dropped.length;
    card.querySelector(".source").textContent = (cut ? "Only the start is shown · " : "") + (id && `id ${id}`);
    // Mail headers may fill the whole card.
    const [scroll, start] = [card.querySelector(".scroll"), card.querySelector(".kept")];
    scroll.scrollTop = Math.max(0, (start?.offsetTop ?? 0) - scroll.clientHeight / 2);
    markOverflow(card);
  });
}

// `choices` are a pick's, and a pair has none.
function showKind(choices, closed) {
  write("prompt", choices ? "Which topic is this?" : "Do these two belong together?");
  $("asking").classList.toggle("pick", !!choices);
  $("picking").hidden = !choices;
  $("texts").children[1].hidden = $("same").hidden = $("different").hidden = !!choices;
  for (const [action, ofPick, ofPair] of [["skip", "0", "K"], ["undo", "-", "U"]]) {
    $(action).querySelector("kbd").textContent = $(action).ariaKeyShortcuts = choices ? ofPick : ofPair;
  }
  $("texts").children[1].querySelector(".text").replaceChildren();
  if (choices) showChoices(choices, closed);
  else $("search").blur();
}

// Unlike `disabled`, this leaves a button its focus and its look.
function holdAnswers() {
  const hold = (value) => ANSWERS.forEach((action) => ($(action).ariaDisabled = value));
  hold("true");
  clearTimeout(unseenTimer);
  unseenTimer = setTimeout(() => hold(null), UNSEEN_MS);
}

// Phones show no scroll bar until one scrolls.
function markOverflow(card) {
  const { scrollTop, clientHeight, scrollHeight } = card.querySelector(".scroll");
  card.querySelector(".more").hidden = scrollHeight - scrollTop - clientHeight < 8;
}

function showPause(title, detail, busy) {
  write("pause-title", title);
  write("pause-detail", detail);
  $("spinner").hidden = !busy;
}

function askName() {
  if ($("naming").open) return;
  $("name").value = view?.by ?? browserStorage.by ?? "";
  $("naming").showModal();
}

addEventListener("keydown", (event) => {
  // A held Enter would press the button that has the focus over and over.
  if (event.repeat && event.key === "Enter") event.preventDefault();
  if ($("asking").classList.contains("pick")) {
    const action = pickKey(event);
    if (action) event.preventDefault();
    if (action && !event.repeat) act(action);
    return;
  }
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, dialog")) return;
  // On a keyboard for another script, the key's place counts.
  const letter = /^[ -~]+$/.test(event.key) ? event.key : event.code.replace("Key", "");
  const action = KEYS[letter.toLowerCase()];
  if (!action) return;
  event.preventDefault();
  act(action);
});
for (const button of $("actions").children) {
  // The second click of a double click would answer the next question.
  button.addEventListener("click", (event) => event.detail < 2 && act(button.id));
}
// A click leaves no button with the focus, or Space would press it where it was meant to scroll.
$("actions").addEventListener("mousedown", (event) => {
  event.preventDefault();
  document.activeElement.blur();
});
onPick(act);
for (const card of $("texts").querySelectorAll("article")) {
  card.querySelector(".scroll").addEventListener("scroll", () => markOverflow(card));
  new ResizeObserver(() => markOverflow(card)).observe(card);
}
$("person").addEventListener("click", askName);
$("naming").addEventListener("submit", () => {
  browserStorage.by = keepName($("name").value.trim());
  poll();
});
$("dismiss").addEventListener("click", () => {
  tabStorage.dismissed = view.notice[0];
  $("notice").hidden = true;
});
addEventListener("hashchange", takeLink);
addEventListener("pagehide", () => call("leave", { session }, { keepalive: true }).catch(() => {}));

takeLink();
for (;;) {
  await poll();
  await new Promise((wake) => setTimeout(wake, view && !view.ready ? WAITING_POLL_MS : POLL_MS));
}
