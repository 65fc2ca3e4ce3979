"""`kubeguides docs`."""

import shutil
import sys
from typing import Annotated

import typer

from kubeguides.cli.options import Format, Output
from kubeguides.cli.output import print_json, styled

_WIDTH = 100


def _ids(incomplete: str) -> list[str]:
    from kubeguides.guides.entries import all_entries

    return [each.id for each in all_entries() if each.id.startswith(incomplete)]


def docs(
    name: Annotated[
        str | None,
        typer.Argument(
            metavar="ID",
            help="A finding's id, or a guide to list its entries. By default, list them all.",
            autocompletion=_ids,
        ),
    ] = None,
    output: Output = Format.table,
) -> None:
    """Print the troubleshooting entry that a finding points to. This needs no network.

    \b
    Examples:
      kubeguides docs
      kubeguides docs cpu
    """
    from kubeguides.guides.entries import find_entries
    from kubeguides.guides.plain_text import plain_text
    from kubeguides.text import table

    entries = find_entries(name)
    if output is Format.json:
        print_json({"entries": entries})
    elif entries and entries[0].id == name:
        width = min(_WIDTH, shutil.get_terminal_size().columns) if sys.stdout.isatty() else _WIDTH
        print(styled(entries[0].title, bold=True), end="\n\n")
        print(plain_text(entries[0].markdown, guide=entries[0].guide, width=width))
    else:
        print(table(["ID", "TITLE"], [(each.id, each.title) for each in entries]))
