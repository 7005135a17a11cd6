// Written by `okf setup`, which replaces this file unless you remove this line.
// It briefs each session from the project's memory, adds what bears on each step, and lets okf capture what was said.
// It also stops a call that a memory guards against.
import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";

const INSTALL = "This project keeps agent memory with okf. To install it, get the source of okf-vault and run uv tool install . there. The okf on PyPI is another program.";
const NEEDS_NO_BRIEFING = /^You are a (title generator|context summarization agent)/;

export const Okf = async ({ client, directory }) => {
  const briefings = new Map();
  const compacted = new Set();
  let capturing = Promise.resolve();

  // Gives what the hook printed, or null if okf cannot be run.
  function hook(name, sessionID, more) {
    return new Promise((resolve) => {
      const settings = { cwd: directory, timeout: 30_000 };
      const child = execFile("okf", ["hook", name], settings, (error, output) => resolve(error ? null : output));
      child.stdin?.on("error", () => {});
      child.stdin?.end(JSON.stringify({ client: "opencode", session_id: sessionID, cwd: directory, ...more }));
    });
  }

  async function brief(sessionID) {
    const text = await hook("session-start", sessionID, compacted.delete(sessionID) ? { source: "compact" } : {});
    if (text === null) client.tui.showToast({ body: { message: INSTALL, variant: "info" } }).catch(() => {});
    return text;
  }

  function briefing(sessionID) {
    if (!briefings.has(sessionID)) briefings.set(sessionID, brief(sessionID));
    return briefings.get(sessionID);
  }

  async function recall(name, sessionID, more) {
    if ((await briefing(sessionID)) === null) return undefined; // What the briefing has does not arrive again.
    try {
      return JSON.parse(await hook(name, sessionID, more)).hookSpecificOutput.additionalContext;
    } catch {
      return undefined;
    }
  }

  async function reasonToStop(sessionID, call) {
    try {
      return JSON.parse(await hook("guard", sessionID, call)).hookSpecificOutput.permissionDecisionReason;
    } catch {
      return undefined;
    }
  }

  async function capture(sessionID) {
    const path = { id: sessionID };
    const [session, turns] = await Promise.all([client.session.get({ path }), client.session.messages({ path })]);
    if (session.data.parentID) return; // A subagent's work is not the conversation.
    const last = turns.data.at(-1)?.info;
    if (last?.role === "assistant" && !last.time.completed) turns.data.pop(); // okf reads each turn only once.
    const messages = turns.data.map(({ info, parts }) => ({
      role: info.role,
      timestamp: new Date(info.time.created).toISOString(),
      content: info.summary === true ? [] : parts.filter((part) => part.type === "text" && !part.synthetic),
    }));
    await hook("stop", sessionID, { messages });
  }

  return {
    // The system prompt is made anew for each request. Keeping the text the same keeps the provider's cache warm.
    "experimental.chat.system.transform": async ({ sessionID }, { system }) => {
      if (!sessionID || NEEDS_NO_BRIEFING.test(system[0])) return;
      const text = await briefing(sessionID);
      if (text) system.push(text);
    },
    "chat.message": async ({ sessionID }, { message, parts }) => {
      const said = parts.filter((part) => part.type === "text" && !part.synthetic);
      if (said.length === 0) return;
      const text = await recall("prompt", sessionID, { prompt: said.map((part) => part.text).join("\n") });
      const id = `${said.at(-1).id}okf`;
      if (text) parts.push({ id, sessionID, messageID: message.id, type: "text", text, synthetic: true });
    },
    // opencode does not run a tool whose hook throws, and gives the model the error.
    "tool.execute.before": async ({ tool, sessionID }, { args }) => {
      const id = randomUUID(); // Some providers give every call the same id, so that a repeat would never pass.
      const reason = await reasonToStop(sessionID, { tool_name: tool, tool_input: args, tool_use_id: id });
      if (reason) throw new Error(reason);
    },
    // opencode has no place for context beside a tool's output, so it follows the output.
    "tool.execute.after": async ({ tool, sessionID, args }, result) => {
      if (typeof result?.output !== "string") return;
      const step = { tool_name: tool, tool_input: args, tool_response: result.output, exit_code: result.metadata?.exit };
      const text = await recall("tool", sessionID, step);
      if (text) result.output += `\n\n${text}`;
    },
    event: async ({ event }) => {
      const sessionID = event.properties?.sessionID;
      if (event.type === "session.compacted") {
        briefings.delete(sessionID);
        compacted.add(sessionID);
      }
      if (event.type === "session.compacted" || event.type === "session.idle") {
        capturing = capturing.then(() => capture(sessionID)).catch(() => {});
      }
    },
    dispose: () => capturing,
  };
};
