"""Find what would let untested text onto a guide page, or leave a snippet untested."""

import html
import re
from collections.abc import Iterator
from pathlib import Path

import jinja2
import markdown

from kubeguides.guides.macros import guide_macros
from kubeguides.guides.pages import ROOT, Page, all_pages

_EXTENSIONS = [
    "admonition",
    "md_in_html",
    "pymdownx.details",
    "pymdownx.superfences",
    "pymdownx.tabbed",
]
_CODE_BLOCK = re.compile(r"<pre\b.*?</pre>", re.DOTALL)
_WRITES = re.compile(
    r"\bkubectl (?:-\S+ \S+ )*(?:annotate|apply|cordon|create|delete|drain|label|patch|replace|run|"
    r"scale|taint|uncordon)\b(?!.*--dry-run)|\s--yes\b"
)


def problems(root: Path = ROOT) -> list[str]:
    """Each as `file:line: what is wrong. What to do`. This needs the site's dependencies."""
    pages = all_pages(root)
    found = [each for page in pages for each in (*_unmarked_blocks(page), *_step_problems(page))]
    used = {page.run_record_path for page in pages if page.steps}
    used |= {path for p in pages for step in p.steps for path in (step.path, step.record_path)}
    found += [
        f"{path.relative_to(root)}:1: no page uses this file. Place it with step(), or delete it"
        for path in sorted((root / "snippets").rglob("[!.]*"))
        if path.is_file() and path not in used and "__pycache__" not in path.parts
    ]
    return found


def _unmarked_blocks(page: Page) -> Iterator[str]:
    def accounted_for(*arguments: object, **options: object) -> str:
        return "accounted for"

    def not_run(reason: str, *arguments: object, **options: object) -> str:
        return "accounted for" if reason.strip() else "<pre>not_run(</pre>"

    macros = guide_macros() | {"step": accounted_for, "evidence": accounted_for, "not_run": not_run}
    text = page.render(macros, undefined=jinja2.StrictUndefined)
    for block in _CODE_BLOCK.findall(markdown.markdown(text, extensions=_EXTENSIONS)):
        first = html.unescape(re.sub("<[^>]+>", "", block)).strip().partition("\n")[0]
        line = page.source.count("\n", 0, max(page.source.find(first), 0)) + 1
        yield (
            f"{page.location}:{line}: the code block that starts {first!r} is not a step. "
            "Move it to snippets/, or give the reader a reason with not_run()"
        )


def _step_problems(page: Page) -> Iterator[str]:
    for step in page.steps:
        where = f"{page.location}:{step.line}: step {step.title}"
        if "kubeguides.lab" in step.text:
            yield f"{where} imports the lab, so it cannot run elsewhere. Use `kubeguides lab stage`"
        if re.search(r"\bsleep\b", step.text):
            yield f"{where} sleeps. Wait on a condition, with `kubectl wait` or wait_for()"
        if _WRITES.search(step.text) and not (step.writes or step.lab_only):
            yield f'{where} changes something and does not say so. Add writes="its target"'
