"""Markdown for a step, for a block that is not run, and for generated code and tables."""

import re
from collections.abc import Iterable, Sequence
from html import escape

from kubeguides.guides.steps import Step


def fence(text: str, language: str = "text") -> str:
    """A code block that nothing in `text` can end early."""
    ticks = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{ticks}{language}\n{text.rstrip()}\n{ticks}"


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A table whose cells are Markdown."""
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def step_block(step: Step) -> str:
    return f"{fence(step.text, step.language)}\n\n{fence(step.recorded or '')}"


def not_run_block(reason: str, body: str) -> str:
    return f"Not run in the lab: {escape(reason)}\n\n{body}"
