// Each edit: when it applies, what it asks, and what it sends. `run` gives cctop's sentence about it, unless cancelled.

import { $, call, counted } from "./call.js";

const fold = (name) => name.trim().toLowerCase().replace(/\s+/g, " ");
const quoted = ({ name }) => `“${name}”`;
const ids = (nodes) => nodes.map(({ id }) => String(id));
const ofKind = (tree, isGroup) => tree.nodes.filter(({ is_group }) => is_group === isGroup);
const named = (nodes, name) => nodes.find((node) => fold(node.name) === fold(name));
// The ticked topics and groups, or else the one that is open.
const chosen = ({ open, nodes }) => (nodes.length ? nodes : open.id === null ? [] : [open]);

// Opens the dialog until the edit that `make` gives for its fields is saved. The revision is that of `tree`, so
// cctop can refuse an edit to topics that a colleague has changed meanwhile.
function ask(tree, { question, explanation = "", label, value = "", suggestions = [], description, option, confirm }, make) {
  $("question").textContent = question;
  $("explanation").textContent = explanation;
  $("field-label").textContent = label;
  $("suggestions").replaceChildren(...suggestions.map(({ name }) => new Option(name)));
  [$("field").value, $("second-field").value, $("option-field").checked] = [value, description ?? "", false];
  [$("second").hidden, $("option").hidden, $("fault").textContent] = [description === undefined, !option, ""];
  $("field").oninput = () => ($("confirm").textContent = typeof confirm === "string" ? confirm : confirm($("field").value));
  $("field").oninput();
  $("dialog").showModal();
  $("field").select();
  return new Promise((resolve) => {
    let message = null;
    $("dialog").onclose = () => resolve(message);
    $("cancel").onclick = () => $("dialog").close();
    $("dialog").onsubmit = async (event) => {
      event.preventDefault();
      $("confirm").disabled = true;
      try {
        const edit = make($("field").value.trim(), $("second-field").value, $("option-field").checked);
        message = await call("edit", { edit, revision: tree.revision });
        $("dialog").close();
      } catch (error) {
        $("fault").textContent = `Nothing was changed: ${error.message}.`;
      } finally {
        $("confirm").disabled = false;
      }
    };
  });
}

function rename({ tree, open }) {
  const fields = { question: `Rename ${quoted(open)}`, label: "Name", value: open.name, description: open.description, confirm: "Save" };
  return ask(tree, fields, (name, description) => ({ action: "name", names: [{ topic: String(open.id), name, description }] }));
}

function split({ tree, open, texts }) {
  const [topic, question] = [String(open.id), `Split ${quoted(open)}`];
  if (!texts.length) {
    const explanation = "The largest part keeps the id and the name. To split off one subject, tick a few of its texts first.";
    const fields = { question, explanation, label: "Number of parts", value: "2", confirm: "Split" };
    return ask(tree, fields, (parts) => ({ action: "split", topic, into: /^\d{1,6}$/.test(parts) ? Number(parts) : 0 }));
  }
  const explanation = `A new topic takes the ${counted(texts.length, "ticked text")}, and others of their subject.`;
  const fields = { question, explanation, label: "The new topic's name, if you have one", confirm: "Split" };
  return ask(tree, fields, (name) => ({ action: "split-by", topic, ids: texts, name: name || null }));
}

function merge(selection) {
  const [tree, topics] = [selection.tree, chosen(selection)];
  const question = `Merge ${topics.length > 1 ? counted(topics.length, "topic") : quoted(topics[0])}`;
  const [explanation, suggestions] = ["The topic that you name here keeps its id and its name.", ofKind(tree, false)];
  const fields = { question, explanation, label: "Into", value: topics.length > 1 ? topics[0].name : "", suggestions, confirm: "Merge" };
  return ask(tree, fields, (name) => ({ action: "merge", topics: ids(topics), into: String(named([...topics, ...suggestions], name)?.id ?? name) }));
}

function group(selection) {
  const [tree, members] = [selection.tree, chosen(selection)];
  if (!members.length) {
    const explanation = "Topics that lie close together share a group. To make one by hand, tick its topics first.";
    const fields = { question: "Group all the topics", explanation, label: "Number of groups", confirm: "Group" };
    return ask(tree, fields, (count) => ({ action: "auto-group", count: /^\d{1,6}$/.test(count) ? Number(count) : 0 }));
  }
  const suggestions = ofKind(tree, true);
  const question = `Group ${members.length > 1 ? counted(members.length, "topic") : quoted(members[0])}`;
  const confirm = (name) => (!name.trim() ? "Put in no group" : named(suggestions, name) ? "Add to this group" : "Make this group");
  const fields = { question, label: "Group", suggestions, confirm };
  return ask(tree, fields, (name) => ({ action: name ? "group" : "ungroup", name, topics: ids(members) }));
}

function move({ tree, texts }) {
  const suggestions = ofKind(tree, false);
  const explanation = "Other texts of their subject follow them, now and later.";
  const confirm = (name) => (!name.trim() || named(suggestions, name) ? "Move" : "Move to a new topic");
  const fields = { question: `Move ${counted(texts.length, "text")}`, explanation, label: "To", suggestions, option: true, confirm };
  return ask(tree, fields, (name, _, only) => {
    const old = named(suggestions, name);
    return { action: "move", ids: texts, to: old ? String(old.id) : name, new: !old, only };
  });
}

export const editors = {
  rename: { applies: ({ open }) => open.id !== null, run: rename },
  split: { applies: ({ tree, open }) => tree.texts !== null && !open.is_group, run: split },
  merge: { applies: (selection) => chosen(selection).length > 0 && !chosen(selection).some((node) => node.is_group), run: merge },
  group: { applies: (selection) => chosen(selection).length > 0 || selection.tree.texts !== null, run: group },
  move: { applies: ({ texts }) => texts.length > 0, run: move },
  undo: { applies: ({ tree }) => !!tree.last_edit, run: ({ tree }) => call("edit", { edit: { action: "undo" }, revision: tree.revision }) },
};
