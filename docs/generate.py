"""Write the files that are generated from the code. A test fails when one is out of date."""

import asyncio
import inspect
import json
import textwrap
from pathlib import Path

import click

import okf
from okf.cli import main
from okf.clients import EVERYDAY, TOOLS_VARIABLE
from okf.clients.instructions import ADVICE
from okf.clients.registry import CLIENTS, PASSED_VARIABLES
from okf.format import models
from okf.server.app import Server
from okf.server.resources import PROMPTS

CHECKOUT = Path(__file__).parent.parent
MARKER = "<!-- The rest is written by docs/generate.py. -->\n"
SHARED = {"as_json": "`--json`", "allow_secrets": "`--allow-secrets`", "if_revision": "`--if-revision`"}
USUAL_NAMESPACE = "The namespace. Default: default."  # A command that means something else by -n gets a row for it.
SHARED_ARGUMENTS = ("project_root", "vault", "allow_secrets", "if_revision")


def table(head: list[str], rows: list[list[str]]) -> str:
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def option_row(option: click.Option, context: click.Context) -> list[str]:
    names = ", ".join(option.opts) + "".join(f" / {name}" for name in option.secondary_opts)
    value = "" if option.is_flag else f" {option.make_metavar(context)}"
    has_default = not option.is_flag and isinstance(option.default, int | str) and option.default != ""
    notes = {"Required.": option.required, "Repeatable.": option.multiple, f"Default: {option.default}.": has_default}
    return [f"`{names}{value}`", " ".join([option.help or "", *filter(notes.get, notes)]).strip()]


def command_section(command: click.Command, shown: dict[str, str]) -> str:
    """`shown` holds the first command that had each run of options, which later ones refer to."""
    context = click.Context(command)
    about, _, example = inspect.cleandoc(command.help).partition("\b\nExample:\n")
    options = [param for param in command.params if isinstance(param, click.Option) and not param.hidden]
    shared = SHARED | {option.name: "`-n`" for option in options if option.help == USUAL_NAMESPACE}
    rows = [option_row(option, context) for option in options if option.name not in shared]
    parts = [f"### okf {command.name}", about.strip()]
    usage = " ".join(["okf", command.name, *command.collect_usage_pieces(context)]).strip()
    parts.append(f"```sh\n# {usage}\n{textwrap.dedent(example).strip()}\n```")
    also = [shared[option.name] for option in options if option.name in shared]
    for other in dict.fromkeys(shown.get(str(row)) for row in rows):
        if other and len(repeated := [row for row in rows if shown.get(str(row)) == other]) > 5:
            rows = [row for row in rows if row not in repeated]
            names = ", ".join(
                f"`{next(word for word in row[0].strip('`').split() if word[:2] == '--')}`" for row in repeated
            )
            also.append(f"and as for [{other}](#okf-{other}): {names}")
    shown |= {str(row): command.name for row in rows if str(row) not in shown}
    parts += [table(["Option", "Meaning"], rows)] * bool(rows) + [f"Takes {', '.join(also)}."] * bool(also)
    return "\n\n".join(parts)


def cli_reference() -> str:
    context, shown = click.Context(main), {}
    commands = [main.get_command(context, name) for name in main.list_commands(context)]
    contents = " · ".join(f"[{command.name}](#okf-{command.name})" for command in commands)
    return "\n\n".join([contents, *(command_section(command, shown) for command in commands)])


def kind_of(schema: dict) -> str:
    if "enum" in schema:
        return ", ".join(f"`{value}`" for value in schema["enum"])
    if "items" in schema:
        return f"list of {kind_of(schema['items'])}s"
    return " or ".join(map(kind_of, schema["anyOf"])) if "anyOf" in schema else schema["type"]


def tool_section(tool) -> str:
    properties, rows = tool.input_schema["properties"], []
    for name, schema in properties.items():
        if name not in SHARED_ARGUMENTS:
            notes = ["Required"] * (name in tool.input_schema.get("required", ())) + [schema.get("description")]
            notes += [f"Default: {json.dumps(schema['default'])}"] if "default" in schema else []
            rows.append([f"`{name}`", kind_of(schema), ". ".join(filter(None, notes))])
    also = ", ".join(f"`{name}`" for name in SHARED_ARGUMENTS if name in properties)
    about = tool.description + (" Read-only." if tool.annotations.read_only_hint else "")
    return "\n\n".join([f"### {tool.name}", about, table(["Argument", "Type", "Meaning"], rows), f"Takes {also}."])


def mcp_reference() -> str:
    tools = asyncio.run(Server(None, vault=None, tools="all", read_only=False).list_tools())
    prompts = table(["Prompt", "Use"], [[f"`{name}`", prompt.description] for name, prompt in PROMPTS.items()])
    return "\n\n".join([*map(tool_section, tools), "## Prompts", prompts])


def plugin_hooks(client: str) -> dict:
    """Return the plugin's file of hooks for a client."""
    entries = {
        hook.event: {"type": "command", "command": hook.command, "timeout": hook.timeout}
        for hook in CLIENTS[client].plugin.hooks.hooks
    }
    if client == "claude-code":  # It waits only 1.5 s for a plugin at the end, whatever the timeout.
        entries["SessionEnd"]["async"] = True
    return {"hooks": {event: [{"hooks": [entry]}] for event, entry in entries.items()}}


def plugin_files() -> dict[str, dict]:
    about = {"name": "okf", "description": "Project memory that a team can read, review and commit"}
    manifest = about | {"version": okf.__version__}
    server = CLIENTS["claude-code"].config.entry | {"env": {TOOLS_VARIABLE: EVERYDAY}}
    marketplace = {"name": "okf", "owner": {"name": "okf"}, "plugins": [about | {"source": "./plugin"}]}
    return {
        ".claude-plugin/marketplace.json": marketplace,
        "plugin/.claude-plugin/plugin.json": manifest | {"author": {"name": "okf"}, "hooks": "./hooks/claude.json"},
        "plugin/.codex-plugin/plugin.json": manifest | {"hooks": "./hooks/codex.json"},
        "plugin/.mcp.json": {"mcpServers": {"okf": server | {"env_vars": PASSED_VARIABLES}}},
        "plugin/gemini-extension.json": manifest | {"mcpServers": {"okf": server}},
        # Gemini CLI reads only this one, and complains of the other clients' events.
        "plugin/hooks/hooks.json": plugin_hooks("gemini"),
        "plugin/hooks/claude.json": plugin_hooks("claude-code"),  # also for Copilot CLI
        "plugin/hooks/codex.json": plugin_hooks("codex"),
    }


def skill() -> str:
    """Return the plugin's skill: the advice, under the frontmatter that says when to load it."""
    return f"""\
---
name: okf
description: Look after this project's shared memory in .memory/. Use when the user states a rule or corrects you, or \
asks you to remember, correct or forget something, to hand work over, or to tidy the memory.
---

# Project memory

{ADVICE}
- To change a detail of a long memory, use `memory_edit`. To retire one, use `memory_feedback` with `forget`.
- Without these tools, and to tidy the memory, use the `okf` command: see `okf --help` and `okf review`.
"""


def generated() -> dict[str, str]:
    files = {"schemas/frontmatter.schema.json": json.dumps(models.json_schema(), indent=2) + "\n"}
    files |= {name: json.dumps(value, indent=2) + "\n" for name, value in plugin_files().items()}
    files["plugin/skills/okf/SKILL.md"] = skill()
    for name, reference in {"docs/cli.md": cli_reference(), "docs/mcp.md": mcp_reference()}.items():
        opening = (CHECKOUT / name).read_text(encoding="utf-8").partition(MARKER)[0]
        files[name] = f"{opening}{MARKER}\n{reference}\n"
    return files


if __name__ == "__main__":
    for name, text in generated().items():
        (CHECKOUT / name).parent.mkdir(parents=True, exist_ok=True)
        (CHECKOUT / name).write_text(text, encoding="utf-8", newline="\n")
