"""What commands print. Results go to stdout; progress, questions and notes go to stderr."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, NoReturn

import typer

from kubeguides.cli.options import Format

if TYPE_CHECKING:
    from kubeguides.findings import Finding

_COLOURS = {"ok": "green", "warn": "yellow", "fail": "red", "unknown": "magenta"}


def styled(text: str, colour: str | None = None, *, bold: bool = False) -> str:
    """Colour for a terminal; plain text when piped or under `NO_COLOR`."""
    if os.environ.get("NO_COLOR") or not sys.stdout.isatty():
        return text
    return typer.style(text, fg=colour, bold=bold)


def note(message: str) -> None:
    print(message, file=sys.stderr)


def print_json(value: object) -> None:
    from kubeguides.text import to_json

    print(to_json(value))


def finding_lines(findings: "Sequence[Finding]") -> list[str]:
    """One line a finding; under each that is not ok, its fix and its troubleshooting entry."""
    from kubeguides.text import printable

    indent = " " * 9
    lines = []
    for each in findings:
        status = styled(each.status.ljust(len(indent)), _COLOURS[each.status])
        lines.append(f"{status}{printable(each.subject)}: {printable(each.message)}")
        if each.fix:
            lines.append(
                f"{indent}{'next' if each.status == 'ok' else 'fix'}: {printable(each.fix)}"
            )
        if each.status != "ok":
            lines.append(f"{indent}see: kubeguides docs {each.id}")
    return lines


def print_findings(findings: "Sequence[Finding]") -> None:
    statuses = [each.status for each in findings]
    counts = [f"{statuses.count(status)} {status}" for status in _COLOURS if status in statuses]
    print(
        "\n".join(
            [*finding_lines(findings), "", ", ".join(counts)] if findings else ["no findings"]
        )
    )


def report(findings: "Sequence[Finding]", output: Format, **more_json: object) -> NoReturn:
    """Print findings in the chosen format, and exit with the status that they earn."""
    from kubeguides.findings import exit_status

    if output is Format.json:
        print_json({"findings": findings, **more_json})
    else:
        print_findings(findings)
    raise typer.Exit(exit_status(findings))


def confirmed(question: str, *, yes: bool) -> bool:
    """Whether to write: `--yes`, or a yes at the prompt. Show the plan first."""
    if yes or (sys.stdin.isatty() and typer.confirm(question, err=True)):
        return True
    note("Nothing was changed. Add --yes to make these changes.")
    return False


@contextmanager
def progress(description: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a `(done, total)` callback that draws a bar, once called, if stderr is a terminal."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = bar.add_task(description)

    def update(done: int, total: int) -> None:
        bar.start()
        bar.update(task, completed=done, total=total)

    try:
        yield update
    finally:
        if bar.live.is_started:
            bar.stop()
