"""The `kubeguides` command. Each module parses, calls the library and renders; no logic is here.

Library imports sit inside the commands, so that `--help` and small jobs start quickly.
"""

import signal
import sys
from typing import Annotated

import typer

from kubeguides import __version__
from kubeguides.cli import aaq, cpu, karpenter, lab, run, topology
from kubeguides.errors import KubeguidesError

app = typer.Typer(
    name="kubeguides",
    help="Run the guides in a local lab, or use their checks on your own cluster.",
    epilog="\b\nExamples:\n  kubeguides run cpu\n  kubeguides cpu recommend -f nodes.json",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(run.run)
for group in (lab, aaq, cpu, topology, karpenter):
    app.add_typer(group.app)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"kubeguides {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


def main() -> None:
    """Run the command line. Whatever could not be done is one message and exit status 2."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="kubeguides")
    except KubeguidesError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
