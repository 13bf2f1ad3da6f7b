// People's texts, laid out in the direction in which they are written.

const RIGHT_TO_LEFT = /[\p{sc=Hebrew}\p{sc=Arabic}\p{sc=Syriac}\p{sc=Thaana}\p{sc=Nko}\p{sc=Adlam}]/u;
// Links, addresses, tags and prefixes such as "Re:" are in Latin letters in every language.
const NEUTRAL = /:\/\/|@|^[!-~]+:$|^\[[!-~]+\]$/;
const RIGHT_TO_LEFT_SHARE = 0.4;

// Browsers go by the first letter alone. This goes by the words, and gives nothing if there are none.
function direction(text) {
  const words = text.split(/\s+/).filter((word) => /\p{L}/u.test(word));
  const votes = words.filter((word) => !NEUTRAL.test(word)).map((word) => RIGHT_TO_LEFT.test(word));
  if (!votes.length) return undefined;
  return votes[0] || votes.filter(Boolean).length > RIGHT_TO_LEFT_SHARE * votes.length ? "rtl" : "ltr";
}

export function fill(element, text, otherwise = "auto") {
  return Object.assign(element, { textContent: text, dir: direction(text) ?? otherwise });
}

const REASONS = {
  markup: "Markup",
  header: "A mail header",
  quote: "A quoted message",
  boilerplate: "Boilerplate",
  requested: "Named by --strip or --ignore-words",
};

// Each line has its own direction, since a reply may quote another language.
// `dropped` has the start, the end and the reason of each part that is struck out, in order.
export function fillLines(element, text, dropped) {
  element.dir = direction(text) ?? "ltr";
  let [end, next] = [0, 0];
  const lines = text.split(/(?<=\n)/).map((line) => {
    const span = fill(document.createElement("span"), line, element.dir);
    let at = end;
    end += line.length;
    const pieces = [];
    while (next < dropped.length && dropped[next][0] < end) {
      const [from, to, reason] = dropped[next];
      const struck = Object.assign(document.createElement("del"), { title: REASONS[reason] });
      struck.textContent = text.slice(Math.max(at, from), Math.min(end, to));
      pieces.push(text.slice(at, Math.max(at, from)), struck);
      at = Math.min(end, to);
      if (to > end) break;
      next += 1;
    }
    if (pieces.length) span.replaceChildren(...pieces, text.slice(at, end));
    span.classList.toggle("kept", !!(pieces.length ? [...pieces, text.slice(at, end)] : [line]).some((piece) => piece.trim?.()));
    return span;
  });
  element.replaceChildren(...lines);
}
