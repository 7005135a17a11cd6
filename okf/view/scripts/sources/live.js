// The answers of the live page, from live.py. static.js gives the same from the page's own file.

const token = new URLSearchParams(location.search).get("token");
const visit = visitId();

/** Names this visit. A reload is the same visit, so that what was new stays new. */
function visitId() {
  try {
    return (sessionStorage.visit ??= crypto.randomUUID());
  } catch {
    return crypto.randomUUID(); // The browser's settings forbid all storage.
  }
}

async function post(name, request) {
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  const options = { method: "POST", headers, body: JSON.stringify(request ?? {}) };
  const response = await fetch(`/api/${name}`, options).catch(() => null);
  if (!response || response.status === 401) {
    const remedy = response ? "It was started again, so open its new link." : "If it has stopped, run okf view --serve again.";
    throw Object.assign(new Error(`The server does not answer this page. ${remedy}`), { isOffline: true });
  }
  const answer = await response.json().catch(() => ({ error: "The server has failed. Its terminal may say why." }));
  if (answer.error) throw Object.assign(new Error(answer.error), { isConflict: response.status === 409, fields: answer.fields });
  return answer;
}

const asking = (name) => async (request) => (await post(name, request)).value;

/** Asks for a list, whose warnings say what it may lack. */
const listing = (name) => async (request) => {
  const { value, warnings } = await post(name, { ...request, visit });
  return { ...value, warnings };
};

const QUESTIONS = ["version", "overview", "memory", "history", "sides", "moved", "findings", "graph", "files", "file", "undo"];

export const source = {
  isLive: true,
  ...Object.fromEntries(QUESTIONS.map((name) => [name, asking(name)])),
  changes: listing("changes"),
  memories: listing("memories"),
  recall: listing("recall"),
  act: (request) => post("act", request),
};
