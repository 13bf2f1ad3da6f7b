// What both pages use: calls to cctop with the token from the link, and short ways to elements and counts.

const TIMEOUT_MS = 15000;

export async function call(path, body, options) {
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

export const $ = (id) => document.getElementById(id);
export const number = (value) => value.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const copyOf = (template) => $(template).content.firstElementChild.cloneNode(true);
