// What stands beside the question: the topics, when to stop, and the next commands.

import { $, copyOf, counted, number } from "./call.js";
import { fill } from "./text.js";

const FILTER_FROM = 12;

const percent = (share) => `${(100 * share).toFixed(share > 0 && share < 0.0995 ? 1 : 0)}%`;
const holding = (tag, text) => fill(document.createElement(tag), text);

export function showTopics(overview, view) {
  if (!overview) return;
  const { topics, sample, growing } = overview;
  $("topics-title").textContent = `${counted(topics.length, "topic")} ${view.goal ? "in the model" : "so far"}`;
  const source = sample ? `Sizes are estimated from ${counted(sample, "text")}. ` : "";
  $("basis").textContent = source + (growing ? "More are being read." : "Open one to see more.");
  const open = new Set([...$("topics").querySelectorAll("[open] .name")].map((name) => name.textContent));
  const largest = Math.max(...topics.map(({ size }) => size));
  const items = topics.map(({ name, size, phrases, examples, new: isNew }) => {
    const item = copyOf("topic");
    item.classList.toggle("new", isNew);
    item.open = open.has(name);
    fill(item.querySelector(".name"), name);
    item.querySelector(".size").textContent = number(size);
    fill(item.querySelector(".sample"), examples[0] ?? "");
    item.querySelector(".bar").style.width = `${(100 * size) / largest}%`;
    item.querySelector(".phrases").append(...phrases.map((phrase) => holding("bdi", phrase)));
    item.querySelector(".examples").append(...examples.map((example) => holding("li", example)));
    return item;
  });
  const { scrollTop } = $("topics");
  $("topics").replaceChildren(...items);
  $("filter").hidden = topics.length < FILTER_FROM && !$("filter").value;
  applyFilter();
  $("topics").scrollTop = scrollTop;
}

function applyFilter() {
  const wanted = $("filter").value.toLowerCase();
  for (const item of $("topics").children) item.hidden = !item.textContent.toLowerCase().includes(wanted);
}

$("filter").addEventListener("input", applyFilter);
// Gives the keys back to the question.
$("filter").addEventListener("keydown", (event) => ["Enter", "Escape"].includes(event.key) && $("filter").blur());

function advice(overview, { answered, goal, result, ready, question }) {
  if (goal) {
    const method = "These questions are drawn at random to measure the model, which never trains on them.";
    return {
      done: !!result,
      verdict: `Audit: ${number(answered)} of ${number(goal)}`,
      reason: `${method} ${result ? "The command here says where it is weakest." : "Skip as few as you can."}`,
      progress: result ? 1 : answered / goal,
    };
  }
  if (ready && !question) {
    return { done: true, verdict: "You can stop: nothing is left to ask", reason: "Every question has been asked.", progress: 1 };
  }
  const general = adviceOnAllTopics(overview, answered);
  const novelty = overview?.novelty;
  if (!novelty || general.done) return general;
  if (novelty.settled) {
    const reason = "The latest answers hardly moved the texts that were new to the model. More would refine its older topics.";
    return { done: true, verdict: "You can stop: what is new is settled", reason, progress: 1 };
  }
  if (novelty.groups) {
    const reason = `The model has no topic for ${counted(novelty.groups, "group")} of these texts.`;
    return { verdict: "Keep going", reason: `${reason} This will say when the answers have settled where they belong.` };
  }
  const reason = "No group of these texts is new to the model. Answer only to refine its topics.";
  return { ...general, verdict: "Nothing looks new", reason: `${reason} ${general.reason}` };
}

function adviceOnAllTopics(overview, answered) {
  const change = overview?.change;
  if (!change) {
    const reason = "Once there are answers, this shows how much they still change the topics, and when to stop.";
    return { verdict: "Just started", reason, progress: 0 };
  }
  const [before, now] = [change.topics_before, overview.topics.length];
  const latest = change.answers === 1 ? "answer" : `${change.answers} answers`;
  const topics = before === now ? "" : `, and the topics went from ${before} to ${now}`;
  const reason = `The last ${latest} moved ${percent(change.moved)} of the texts${topics}.`;
  if (change.settled) return { done: true, verdict: "You can stop: more answers change little", reason };
  if (change.too_few) {
    const needed = change.total + change.too_few;
    const wait = `Advice on stopping starts at ${number(needed)} answers.`;
    return { verdict: "Keep going", reason: `${reason} ${wait}`, progress: answered / needed };
  }
  const limit = `You can stop once they move under ${percent(change.limit)}.`;
  return { verdict: change.moved < 2 * change.limit ? "Nearly there" : "Keep going", reason: `${reason} ${limit}` };
}

let shownAdvice = "";

export function showAdvice(overview, view) {
  const shown = advice(overview, view);
  const state = JSON.stringify([shown, overview?.history]);
  if (state === shownAdvice) return;
  shownAdvice = state;
  const { done = false, verdict, reason, progress } = shown;
  $("advice").classList.toggle("done", done);
  $("verdict").textContent = verdict;
  $("reason").textContent = reason;
  $("progress").hidden = progress === undefined;
  $("progress").value = progress ?? 0;
  const hasTrend = progress === undefined && overview.history.length > 0;
  $("trend").toggleAttribute("hidden", !hasTrend);
  if (hasTrend) drawTrend(overview.history, overview.change.limit);
}

function shape(tag, attributes, text = "") {
  const element = document.createElementNS($("trend").namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return element;
}

// A line that falls towards the band in which one can stop. Square roots leave room for the small shares.
function drawTrend(history, limit) {
  const [[first], [last, latest]] = [history[0], history.at(-1)];
  const top = Math.min(10 * limit, Math.max(3 * limit, ...history.map(([, moved]) => moved)));
  const x = (answers) => `${last === first ? 86 : 1 + (85 * (answers - first)) / (last - first)}%`;
  const height = (moved) => 64 * Math.sqrt(Math.min(1, moved / top));
  const y = (moved) => `${66 - height(moved)}%`;
  const lines = history.slice(1).map(([answers, moved], place) => {
    const [from, movedThen] = history[place];
    return shape("line", { x1: x(from), y1: y(movedThen), x2: x(answers), y2: y(moved) });
  });
  $("trend").replaceChildren(
    shape("rect", { y: y(limit), width: "100%", height: `${height(limit) + 12}%`, rx: 3 }),
    shape("text", { class: "band", x: 6, y: `${72 - height(limit) / 2}%`, dy: 3.5 }, "enough"),
    ...lines,
    shape("circle", { cx: x(last), cy: y(latest), r: 3.5 }),
    shape("text", { x: x(last), y: y(latest), dx: 8, dy: 4 }, percent(latest)),
    shape("text", { y: "100%" }, last === first ? "" : number(first)),
    shape("text", { x: x(last), y: "100%", "text-anchor": "middle" }, counted(last, "answer")),
  );
}

let shownSteps = "";

export function showSteps(steps) {
  if (shownSteps === JSON.stringify(steps)) return;
  shownSteps = JSON.stringify(steps);
  const items = steps.map(({ title, command }) => {
    const item = copyOf("step");
    item.querySelector("h3").textContent = title;
    // Lines break between words, and not at a flag's hyphens.
    item.querySelector("code").append(...command.split(/( )/).map((word) => (word === " " ? word : holding("span", word))));
    const button = item.querySelector("button");
    // Browsers offer no clipboard over plain HTTP beyond loopback. A click selects the command there.
    button.hidden = !navigator.clipboard;
    button.addEventListener("click", async () => {
      await navigator.clipboard.writeText(command);
      button.textContent = "Copied";
      setTimeout(() => (button.textContent = "Copy"), 1500);
    });
    return item;
  });
  $("steps").replaceChildren(...items);
}
