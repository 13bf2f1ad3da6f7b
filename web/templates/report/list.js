// The search, and sorting by a column.

const topics = [...$("list").children];
// Without letter case, and without the accents of Latin, Greek and Cyrillic letters.
const plain = (text) => text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").replaceAll("’", "'").toLowerCase();

$("show-all").addEventListener("click", () => $("topics").classList.add("whole"));

// For each topic: what names it, and each of its texts that the page holds anywhere.
function indexTopics() {
  const entries = topics.map((topic) => {
    const names = [...topic.querySelectorAll(".id, .name, .phrases, .former bdi")].map((part) => part.textContent);
    const line = topic.querySelector(".first");
    return { topic, names: plain(names.join(" ")), texts: [], line, typical: line?.textContent };
  });
  const byId = new Map(entries.map((entry) => [entry.topic.id, entry]));
  const add = (id, text) => byId.get(`topic-${id}`).texts.push({ text, words: plain(text) });
  for (const quote of document.querySelectorAll("[data-under]")) add(quote.dataset.under, quote.firstChild.textContent);
  for (const [, , id, , text] of allDots()) add(id, text);
  return entries;
}

let index;
$("search").addEventListener("input", () => {
  const query = $("search").value.trim();
  const wanted = plain(query).split(/\s+/);
  let found = 0;
  for (const { topic, names, texts, line, typical } of (index ??= indexTopics())) {
    const left = wanted.filter((word) => !names.includes(word));
    const match = left.length > 0 && texts.find(({ words }) => left.every((word) => words.includes(word)));
    topic.hidden = left.length > 0 && !match;
    if (line) line.textContent = match?.text ?? typical;
    found += !topic.hidden;
  }
  $("topics").classList.toggle("whole", Boolean(query));
  $("no-match").hidden = found > 0;
  $("filter").hidden = !query;
  $("filter").textContent = `Showing ${found} of ${topics.length} topics: those that match the search “${query}”.`;
});

const collator = new Intl.Collator(undefined, { numeric: true });

// Names and ids go up first, and counts down.
function sortBy(head) {
  const table = head.closest("table");
  const [holder, heads] = table ? [table.tBodies[0], table.tHead] : [$("list"), head.closest(".columns")];
  const cellOf = (row) => (table ? row.cells[head.parentNode.cellIndex] : row.querySelector(head.dataset.by));
  const isCount = table ? !head.parentNode.nextElementSibling : /size|spark/.test(head.dataset.by);
  const keyOf = (cell) => (isCount ? (cell.dataset.value ?? cell.textContent).replaceAll(",", "") : cell.textContent);
  const descends = head.dataset.order ? head.dataset.order === "ascending" : isCount;
  const rows = [...holder.children].map((row) => [keyOf(cellOf(row)), row]);
  rows.sort(([a], [b]) => (descends ? -1 : 1) * collator.compare(a, b));
  holder.append(...rows.map(([, row]) => row));
  for (const other of heads.querySelectorAll(".sort")) delete other.dataset.order;
  head.dataset.order = descends ? "descending" : "ascending";
}
for (const head of document.querySelectorAll(".sort")) head.parentNode.addEventListener("click", () => sortBy(head));
