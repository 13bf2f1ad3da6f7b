// The question, the keys and the calls to cctop. People's texts only ever become `textContent`.

import { $, counted, showAdvice, showSteps, showTopics } from "./overview.js";

const KEYS = { s: "same", y: "same", d: "different", n: "different", k: "skip", u: "undo", z: "undo" };
const POLL_MS = 1000;
const WAITING_POLL_MS = 200;
const TIMEOUT_MS = 15000;
// Above this many characters, both texts are set smaller.
const LONG_TEXT = 220;
const NEEDS_NAME = 428;

const seat = crypto.getRandomValues(new Uint32Array(3)).join("-");
let view = null;
let overview = null;
let overviewVersion = 0;
let shownQuestion = "";
// Counts the deeds sent, so that a poll which one of them overtook is dropped.
let deeds = 0;
let saving = false;
// A deed's failure stays on show until the next deed, though polls succeed.
let failure = null;

function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) {
    localStorage.token = token;
    history.replaceState(null, "", location.pathname);
  }
}

async function call(path, body, options) {
  const headers = { "Content-Type": "application/json" };
  if (localStorage.token) headers.Authorization = `Bearer ${localStorage.token}`;
  const response = await fetch(`api/${path}`, {
    method: body ? "POST" : "GET",
    headers,
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(TIMEOUT_MS),
    ...options,
  });
  if (!response.ok) throw Object.assign(new Error(await response.text()), { status: response.status });
  return response.json();
}

const takeTurn = (deed) => call("turn", { seat, by: sessionStorage.by, deed });

async function poll() {
  const before = deeds;
  try {
    if (saving) return;
    const next = await takeTurn();
    if (deeds === before) show(next);
    if (next.overview !== overviewVersion) {
      overview = await call("overview");
      overviewVersion = next.overview;
      showTopics(overview, view);
      showAdvice(overview, view);
    }
  } catch (error) {
    if (deeds === before) showError(error);
  }
}

async function act(deed) {
  if (saving || $(deed).disabled) return;
  saving = true;
  deeds += 1;
  $(deed).animate({ scale: [0.96, 0.96] }, 120);
  try {
    const next = await takeTurn([view.turn, deed]);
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
  for (const deed of ["same", "different", "skip"]) $(deed).disabled = !answering;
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
  $("notice").hidden = !view.notice || String(view.notice[0]) === sessionStorage.dismissed;
  $("tally").hidden = $("person").hidden = false;
  showQuestion();
  showSteps(view.steps);
  showAdvice(overview, view);
}

function showQuestion() {
  const { question, ready, goal, answered, others } = view;
  $("texts").hidden = !question;
  $("pause").hidden = !!question;
  $("again").hidden = !question?.again;
  if (!question) {
    if (!ready && goal) showPause("The model is placing your texts", "The terminal shows how long that takes.", true);
    else if (!ready) showPause("Reading your texts", "The first question comes in a few seconds.", true);
    else if (goal && answered >= goal) showPause("The audit is complete", "The command below gives its result.", false);
    else showPause("Nothing is left to ask", others.length ? "Others may still hold a question each." : "", false);
    return;
  }
  if (shownQuestion === JSON.stringify(question)) return;
  shownQuestion = JSON.stringify(question);
  const isLong = ({ text }) => text.length > LONG_TEXT || text.split("\n").length > 5;
  $("texts").classList.toggle("long", question.texts.some(isLong));
  question.texts.forEach(({ id, text, cut }, side) => {
    const card = $("texts").children[side];
    card.querySelector(".text").textContent = cut ? `${text}…` : text;
    card.querySelector("footer").textContent = (cut ? "Only the start is shown · " : "") + (id && `id ${id}`);
    card.querySelector(".scroll").scrollTop = 0;
  });
}

function showPause(title, detail, busy) {
  write("pause-title", title);
  write("pause-detail", detail);
  $("spinner").hidden = !busy;
}

function askName() {
  if ($("naming").open) return;
  $("name").value = view?.by ?? localStorage.by ?? "";
  $("naming").showModal();
}

addEventListener("keydown", (event) => {
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, dialog")) return;
  // On a keyboard for another script, the key's place counts.
  const letter = /^[ -~]+$/.test(event.key) ? event.key : event.code.replace("Key", "");
  const deed = KEYS[letter.toLowerCase()];
  if (!deed) return;
  event.preventDefault();
  act(deed);
});
for (const button of $("deeds").children) {
  button.addEventListener("click", () => act(button.id));
}
$("person").addEventListener("click", askName);
$("naming").addEventListener("submit", () => {
  sessionStorage.by = localStorage.by = $("name").value.trim();
  poll();
});
$("dismiss").addEventListener("click", () => {
  sessionStorage.dismissed = view.notice[0];
  $("notice").hidden = true;
});
addEventListener("hashchange", takeToken);
addEventListener("pagehide", () => call("leave", { seat }, { keepalive: true }).catch(() => {}));

takeToken();
for (;;) {
  await poll();
  await new Promise((wake) => setTimeout(wake, view && !view.ready ? WAITING_POLL_MS : POLL_MS));
}
