"""The tools as `--tools everyday` offers them: what an agent needs to find, read, store, correct and hand off.

Each is the tool of the same name in `tools`, with fewer parameters in its schema. A call may still pass the others.
Every conversation pays for this list, so a test limits its size.
"""

from dataclasses import replace

from okf.server import tools

_KEY = "The memory's name, as okf showed it"

TOOLS = [
    tools.memory_store.listing_only(
        "content", "about", "importance", "when", "guards", "concept_type", "key", "supersedes"
    ),
    tools.memory_search.listing_only(
        query="What you want to know",
        about="Only memories about this file or folder",
    ),
    replace(tools.memory_retrieve, description="Read a memory in full, such as one that a pointer names.").listing_only(
        key=_KEY,
        vault="Only if its label names one, e.g. personal",
        max_bytes="To read more of a text that was cut",
    ),
    tools.memory_edit.listing_only(
        key=_KEY,
        replace="Each {old, new}; old must occur once",
        append="Text to add at the end",
        about="New anchors, in place of the present ones",
    ),
    tools.memory_feedback.listing_only(
        key=_KEY,
        action="verify: it still holds. forget: retire it",
        content="The new text, for correct",
        note="Why; required to forget",
    ),
    tools.memory_get_last.listing_only(task="What you are about to do, for the memories that bear on it"),
    replace(
        tools.memory_update_last,
        description="Hand off unfinished work to the next conversation, or close what was handed to you. "
        "Lasting facts go to memory_store.",
    ).listing_only(
        content="What is done, what is half done, and how to check it",
        open_loops="What is left to do, one sentence each",
        close_loops="Open loops that are now done, by key or exact text",
        share="Only if someone else will take over this branch",
    ),
]
