// The commands for what the static page cannot do itself.

import { h } from "./dom.js";
import { isCompared } from "./parts.js";

/** Quotes a word for a POSIX shell. Names are anyone's text. */
const quoted = (word) => (/^[\w./:@=+-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
const namespaceOption = ({ namespace }) => (namespace === "default" ? [] : [`-n ${quoted(namespace)}`]);

/** Writes the arguments of a command. Names that start with a hyphen come last, after `--`, or they would be options. */
function commandArguments(names, options) {
  const words = names.map(quoted);
  return (names.some((name) => name.startsWith("-")) ? [...options, "--", ...words] : [...words, ...options]).join(" ");
}

/** Names a memory as commands take it. */
export const commandName = (memory, ...options) => commandArguments([memory.key], [...namespaceOption(memory), ...options]);

function mergeCommand(memory, others) {
  const nameOf = ({ namespace, key }) => (namespace === memory.namespace ? key : `${namespace}:${key}`);
  const revisions = [memory, ...others].map((one) => `--revision ${quoted(`${nameOf(one)}=${one.revision}`)}`);
  return `okf merge ${commandArguments([memory, ...others].map(nameOf), [...namespaceOption(memory), ...revisions, '--text "…"'])}`;
}

function commandList(commands) {
  return h("dl", { className: "commands" }, commands.map(([title, command]) => [h("dt", {}, title), h("dd", {}, h("code", {}, command))]));
}

export function memoryCommands(memory) {
  const okf = (command, ...options) => `okf ${command} ${commandName(memory, ...options)}`;
  if (memory.status === "deprecated") return commandList([["Its history", okf("history")]]);
  if (memory.status === "draft") {
    return commandList([
      ["Approve", okf("drafts approve")],
      ["Correct", okf("drafts approve", '--text "…"')],
      ["Reject", okf("drafts reject", '--reason "…"')],
      ["Or decide here", "okf view --serve"],
    ]);
  }
  return commandList([
    memory.stale ? ["Renew", okf("verify", "--stale-after YYYY-MM-DD")] : ["Verify", okf("verify")],
    ["Correct", okf("edit")],
    ["Retire", okf("forget", '--reason "…"')],
  ]);
}

export function findingCommands(finding, memory, others) {
  const commands = [];
  if (["drifted", "failed_checks"].includes(finding.section)) commands.push(["See and repair", "okf drift -i"]);
  if (isCompared(finding)) commands.push(["Merge", mergeCommand(memory, others)]);
  if (finding.section !== "drafts") commands.push(["Dismiss", `okf review --dismiss ${finding.id}`]);
  return commandList(commands);
}
