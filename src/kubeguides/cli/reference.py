"""The site's command reference, drawn from the commands themselves. Only mkdocs.yml loads this."""

import inspect
from collections.abc import Iterator
from typing import Any

import typer

from kubeguides.cli import app
from kubeguides.guides.macros.blocks import fence, markdown_table, plain


def define_env(env: Any) -> None:
    env.macro(commands)


def commands() -> str:
    return "\n\n".join(part for context in contexts() for part in _section(context) if part)


def contexts(parent: Any = None) -> Iterator[Any]:
    """Every group and command below `kubeguides`, in the order of `--help`."""
    if parent is None:
        parent = typer.Context(typer.main.get_command(app), info_name="kubeguides")
    for name, command in getattr(parent.command, "commands", {}).items():
        context = typer.Context(command, parent=parent, info_name=name)
        yield context
        yield from contexts(context)


def _section(context: Any) -> Iterator[str]:
    command, words = context.command, context.command_path.split()
    description, *verbatim = inspect.cleandoc(command.help or "").split("\b")
    yield f"{'#' * len(words)} {' '.join(words[1:])}"
    yield plain(description.strip())
    if hasattr(command, "commands"):
        return
    yield f"`{' '.join([*words, *command.collect_usage_pieces(context)])}`"
    rows = [
        (f"`{names}`", plain(" ".join(meaning.split())))
        for names, meaning in filter(None, (p.get_help_record(context) for p in command.params))
    ]
    yield markdown_table(["Takes", "Meaning"], rows) if rows else ""
    for block in verbatim:
        # No copy button: the examples are alternatives, and some of them write.
        yield fence(block.strip("\n"), "{ .text .no-copy }")
