"""All that okf knows of agent clients: their set-up, their events and their transcripts.

`registry.py` describes each client. The constants here repeat four of its columns for code that runs at every hook or
every write, and has no time to import it. A test keeps them equal to the registry.
"""

PROJECT_VARIABLES = ("CLAUDE_PROJECT_DIR",)
SHELL_VARIABLES = (
    "CLAUDE_CODE_SESSION_ID",
    "CURSOR_AGENT",
    "COPILOT_AGENT",
    "CODEX_THREAD_ID",
    "GEMINI_CLI",
    "OPENCODE",
    "COPILOT_CLI",
)
INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md", "GEMINI.md")
RULE_FOLDERS = (".claude/rules", ".cursor/rules", ".github/instructions")

# Set-up chooses the server's tools through its environment. An older okf ignores that, but would refuse an option.
TOOLS_VARIABLE = "OKF_TOOLS"
EVERYDAY = "everyday"
SETUP_TOOL_SETS = (EVERYDAY, "all")
