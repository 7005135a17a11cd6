// "What would the agent get?": what would arrive for a task and a file, in full and as pointers, and why.

import { $, counted, focusAfter, h } from "../dom.js";
import { emptyNote, focusList, warningNotes } from "../list.js";
import { badges } from "../parts.js";
import { go, state } from "../state.js";

const PAUSE = 250; // milliseconds after the last key

async function suggestFiles(typed) {
  const paths = await state.source.files({ typed }).catch(() => []);
  if ($("#file").value === typed) $("#paths").replaceChildren(...paths.map((path) => new Option(path, path)));
}

export const recallView = {
  pageSize: Infinity,
  hasFilters: false,
  parameters: ["task", "file"],

  setUp() {
    let timer;
    function ask() {
      clearTimeout(timer);
      const isAsking = state.address.view === "recall"; // The reader may have left during the pause.
      const replace = Boolean(state.address.task || state.address.file) && !state.address.m;
      return isAsking && go({ task: $("#task").value, file: $("#file").value, m: "" }, { replace });
    }
    $("#asking").oninput = ({ target }) => {
      clearTimeout(timer);
      timer = setTimeout(ask, PAUSE);
      if (target.id === "file") suggestFiles(target.value);
    };
    $("#asking").onkeydown = (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      focusAfter(ask(), () => state.list.rows.length && focusList());
    };
    $("#file").onfocus = ({ target }) => suggestFiles(target.value);
  },

  async list() {
    const { task = "", file = "" } = state.address;
    for (const [id, value] of Object.entries({ task, file })) if (document.activeElement.id !== id) $(`#${id}`).value = value;
    if (!task.trim() && !file.trim()) {
      return { entries: [], count: "", notes: [emptyNote("Type a task or choose a file, to see what would come with it.")] };
    }
    const { full, pointers, text, warnings } = await state.source.recall({ task, file });
    const tier = (items, isFull) =>
      items.map((item) => {
        const section = isFull ? "In full" : "As pointers";
        return { id: `${item.memory}#${item.part}`, memoryId: item.memory, section, item, isFull, message: text };
      });
    const nothing = !text && emptyNote("Nothing would come, beyond the briefing at the start of the conversation.");
    return {
      entries: [...tier(full, true), ...tier(pointers, false)],
      count: `${full.length} in full, ${counted(pointers.length, "pointer")}, ${counted(text.length, "character")}`,
      notes: [...warningNotes(warnings), nothing],
    };
  },

  row: ({ item }) => [
    h("b", { dir: "auto" }, item.label),
    h("small", { dir: "auto" }, item.reason),
    h("span", { className: "badges" }, item.origin === "document" && badges({ marks: ["read-only"] }), badges(item)),
  ],

  card({ item, isFull, message }) {
    const how = !isFull ? "Comes as a pointer of one line" : item.isExcerpt ? "Comes as an excerpt" : "Comes in full";
    return h(
      "section",
      { className: "card", ariaLabel: "What arrives" },
      h("div", {}, h("b", {}, how, ". "), item.reason, item.origin === "personal" && " It is in your personal vault."),
      h("div", { className: "diff", dir: "auto" }, item.text),
      h("details", {}, h("summary", {}, "The whole message, as the agent reads it"), h("div", { className: "diff" }, message)),
    );
  },
};
