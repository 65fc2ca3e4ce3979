"""A guide's snippets as a zip archive: a folder for each page, a file for each step, in order."""

import io
import zipfile
from collections.abc import Iterator
from pathlib import Path

from kubeguides.guides.pages import Page, runnable_pages
from kubeguides.guides.steps import Step

_FORMATS = {
    "python": (".py", "#!/usr/bin/env python3\n"),
    "bash": (".sh", "#!/usr/bin/env bash\nset -euo pipefail\n"),
}


def archive(root: Path, guide: str) -> bytes:
    """The same bytes for the same snippets: every file has zip's default date."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as zipped:
        for page in runnable_pages([guide], root):
            for name, text in _files(page):
                entry = zipfile.ZipInfo(f"kubeguides-{page.name}/{name}")
                entry.external_attr = (0o100755 if text.startswith("#!") else 0o100644) << 16
                zipped.writestr(entry, text, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def _files(page: Page) -> Iterator[tuple[str, str]]:
    listing = []
    for number, step in enumerate(page.steps, 1):
        suffix, header = _FORMATS[step.language]
        stem = f"{number:02}_{step.path.stem}"
        yield stem + suffix, f"{header}{step.text}\n"
        yield f"expected/{stem}.out", step.recorded or ""
        listing.append(f"  ./{stem + suffix:<32} {_remarks(step)}".rstrip())
    readme = [
        page.title,
        "",
        "The steps use your current kubeconfig and AWS settings, so read each before you run it.",
        "To try them safely, open a shell in a lab, with kubeguides[lab] installed:",
        "",
        f"  kubeguides lab exec --scenario {page.scenario} -- bash",
        "",
        "Then run them in this order. expected/ holds what each one prints in the lab.",
        "",
        *listing,
    ]
    yield "README.txt", "\n".join(readme) + "\n"


def _remarks(step: Step) -> str:
    remarks = [
        "lab only" if step.lab_only else "",
        f"writes {step.writes}" if step.writes else "",
        f"exits with status {step.exit_status}" if step.exit_status else "",
    ]
    return "; ".join(filter(None, remarks))
