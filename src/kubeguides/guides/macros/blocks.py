"""Markdown for a step, for a block that is not run, and for generated code and tables."""

import re
import textwrap
from collections.abc import Iterable, Sequence

from kubeguides.guides.steps import Step

_COLUMN_GAP = re.compile(r"\S  +(?=\S)")
_FITS = 40
"""Columns of output that fit on a phone."""


def fence(text: str, language: str = "text") -> str:
    """A code block that nothing in `text` can end early."""
    ticks = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{ticks}{language}\n{text.rstrip()}\n{ticks}"


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A table whose cells are Markdown."""
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def plain(text: str) -> str:
    """Text from the code, for a paragraph or a cell: only its `code spans` are Markdown."""
    parts = re.split(r"(`[^`]*`)", text)
    parts[::2] = [re.sub(r"[&<>|*_\[\]]", lambda m: f"&#{ord(m[0])};", p) for p in parts[::2]]
    return "".join(parts)


def div(selector: str, *parts: str, inline: bool = False) -> str:
    """A `div` around Markdown. Unlike raw HTML, it may be indented inside a tab or a list."""
    body = ("\n" if inline else "\n\n").join(filter(None, parts))
    slashes = "/" * max([3, *(len(run) + 1 for run in re.findall(r"(?m)^ *(/{3,})", body))])
    options = "    markdown: inline\n" if inline else ""
    return f"{slashes} html | div{selector}\n{options}\n{body}\n{slashes}"


def bar(*items: str) -> str:
    """A line of short remarks, above or below a block."""
    return div(".kg-bar", *(f"<span>{item}</span>" for item in items if item), inline=True)


def tag(kind: str, text: str) -> str:
    return f'<span class="kg-tag kg-tag--{kind}">{text}</span>'


def step_block(step: Step) -> str:
    kind = "lab" if step.lab_only else "writes" if step.writes else "reads"
    return div(
        f".kg-step.kg-step--{kind}",
        bar(
            f'<span class="kg-file">{step.path.name}</span>',
            f"{tag('writes', 'Writes')} {step.writes}" if step.writes else "",
            tag("lab", "Lab only") if step.lab_only else "",
        ),
        fence(step.text, step.language),
        _output(step),
    )


def not_run_block(reason: str, body: str) -> str:
    """`body` may be indented, as inside a tab; the block then keeps that margin."""
    body = body.strip("\n")
    margin = body[: len(body) - len(body.lstrip(" "))]
    heading = bar(f"{tag('not-run', 'Not run in the lab:')} {reason}")
    block = div(".kg-step.kg-step--not-run", heading, textwrap.dedent(body).strip())
    return textwrap.indent(block, margin).lstrip()


def _output(step: Step) -> str:
    if step.recorded is None:
        return div(".kg-output", bar(tag("not-run", "No output has been recorded yet")))
    lines = step.recorded.splitlines()
    heading = bar(
        tag("checked", "Checked output" if lines else "Prints nothing"),
        tag("exit", f"Exits with status {step.exit_status}") if step.exit_status else "",
    )
    return div(
        f'.kg-output[style="--columns: {_table_width(lines)}"]',
        heading,
        fence(step.recorded, "{ .text .no-copy }") if lines else "",
    )


def _table_width(lines: Sequence[str]) -> int:
    """How wide the output must stay for its columns to line up. Longer lines may wrap."""
    return max([_FITS, *(len(line) for line in lines if len(_COLUMN_GAP.findall(line)) > 1)])
