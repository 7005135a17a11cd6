// The commands for what the static page cannot do itself.

import { h } from "./dom.js";

/** For a POSIX shell. Names are anyone's text. */
const quoted = (word) => (/^[\w./:@=+][\w./:@=+-]*$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
const namespaceOption = ({ namespace }) => (namespace === "default" ? "" : ` -n ${quoted(namespace)}`);

/** As commands take it. */
export const commandName = (memory) => quoted(memory.key) + namespaceOption(memory);

function mergeCommand(memory, others) {
  const nameOf = ({ namespace, key }) => (namespace === memory.namespace ? key : `${namespace}:${key}`);
  const revisions = [memory, ...others].map((one) => `--revision ${quoted(`${nameOf(one)}=${one.revision}`)}`);
  const names = [memory, ...others].map((one) => quoted(nameOf(one)));
  return `okf merge ${names.join(" ")}${namespaceOption(memory)} ${revisions.join(" ")} --text "…"`;
}

function commandList(commands) {
  return h("dl", { className: "commands" }, commands.map(([title, command]) => [h("dt", {}, title), h("dd", {}, h("code", {}, command))]));
}

export function memoryCommands(memory) {
  const name = commandName(memory);
  if (memory.status === "deprecated") return commandList([["Its history", `okf history ${name}`]]);
  if (memory.status === "draft") {
    return commandList([
      ["Approve", `okf review --approve ${name}`],
      ["Correct", `okf review --approve ${name} --text "…"`],
      ["Reject", `okf review --reject ${name} --reason "…"`],
      ["Or decide here", "okf view --serve"],
    ]);
  }
  return commandList([
    memory.stale ? ["Renew", `okf verify ${name} --stale-after YYYY-MM-DD`] : ["Verify", `okf verify ${name}`],
    ["Correct", `okf edit ${name}`],
    ["Retire", `okf forget ${name} --reason "…"`],
  ]);
}

export function findingCommands(finding, memory, others) {
  const commands = [];
  if (["drifted", "failed_checks"].includes(finding.section)) commands.push(["See and repair", "okf drift -i"]);
  if (["duplicates", "contradictions"].includes(finding.section)) commands.push(["Merge", mergeCommand(memory, others)]);
  if (finding.section !== "drafts") commands.push(["Dismiss", `okf review --dismiss ${finding.id}`]);
  return commandList(commands);
}
