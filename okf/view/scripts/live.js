// The answers of the live page, from board.py. static.js gives the same from the page's own file.

const POLL = 700; // milliseconds
const token = new URLSearchParams(location.search).get("token");

async function post(name, request) {
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  const options = { method: "POST", headers, body: JSON.stringify(request ?? {}) };
  const response = await fetch(`/api/${name}`, options).catch(() => null);
  if (!response || response.status === 401) throw new Error("The server has stopped. Run okf view --serve again.");
  const answer = await response.json();
  if (!response.ok) throw Object.assign(new Error(answer.error), { isConflict: response.status === 409 });
  return answer;
}

const asking = (name) => async (request) => (await post(name, request)).value;

export const source = {
  isLive: true,
  overview: asking("overview"),
  memories: asking("memories"),
  memory: asking("memory"),
  findings: asking("findings"),
  graph: asking("graph"),
  file: asking("file"),
  act: (request) => post("act", request),
  undo: (number) => post("undo", { number }),

  /** Calls `onChange` whenever the files have changed, until the server stops. */
  async follow(onChange) {
    let known = await asking("version")();
    for (;;) {
      await new Promise((resolve) => setTimeout(resolve, POLL));
      const version = await asking("version")();
      if (version !== known) onChange();
      known = version;
    }
  },
};
