// What both pages use: calls to cctop with the token from the link, and short ways to elements and counts.

const TIMEOUT_MS = 15000;

// A browser may deny storage to a frame, as in a notebook. The token then stays in the address, and in the links.
function storages() {
  try {
    return [localStorage, sessionStorage, true];
  } catch {
    for (const link of document.querySelectorAll("#views a")) link.hash = location.hash;
    return [{ token: new URLSearchParams(location.hash.slice(1)).get("token") }, {}, false];
  }
}

export const [browserStorage, tabStorage, storageLasts] = storages();

export async function call(path, body, options) {
  const headers = { "Content-Type": "application/json" };
  if (browserStorage.token) headers.Authorization = `Bearer ${browserStorage.token}`;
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

export const $ = (id) => document.getElementById(id);
export const number = (value) => value.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const copyOf = (template) => $(template).content.firstElementChild.cloneNode(true);
