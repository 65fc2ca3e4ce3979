"""Lists that the site draws from the pages and the code: guides, findings and the Python API."""

from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from kubeguides.findings import Check
from kubeguides.guides.macros.blocks import bar, div, markdown_table, plain, tag
from kubeguides.guides.pages import Page, all_pages
from kubeguides.text import plural

_SHARED_MODULES = ("kube", "kubevirt.vms", "aws", "findings", "errors", "text", "waiting")


def checks(guide: str) -> list[Check]:
    """The kinds of finding in a guide's `checks` module. A guide need have no package."""
    name = f"kubeguides.{guide}.checks"
    if not (find_spec(f"kubeguides.{guide}") and find_spec(name)):
        return []
    return [each for each in vars(import_module(name)).values() if isinstance(each, Check)]


@dataclass(frozen=True)
class Listings:
    """`listings` on a page."""

    root: Path

    def guides(self) -> str:
        return div(".kg-cards", *map(self._card, self._main_pages()))

    def findings(self) -> str:
        sections = []
        for page in self._main_pages():
            entries = f"../guides/{page.guide}/troubleshooting.md"
            rows = [
                (f"[`{each.id}`]({entries}#{each.id.partition('.')[2]})", plain(each.summary))
                for each in checks(page.guide)
            ]
            if rows:
                sections += [f"## {page.guide}", markdown_table(["Id", "Summary"], rows)]
        return "\n\n".join(sections)

    def api(self) -> str:
        names = [*(page.guide for page in self._main_pages()), *_SHARED_MODULES]
        modules = [f"kubeguides.{name}" for name in names]
        return "\n\n".join(f"## {each}\n\n::: {each}" for each in modules if find_spec(each))

    def _main_pages(self) -> list[Page]:
        return [page for page in all_pages(self.root) if page.name == page.guide]

    def _card(self, main: Page) -> str:
        steps = sum(len(page.steps) for page in all_pages(self.root) if page.guide == main.guide)
        return div(
            ".kg-card",
            f"[{main.title}](guides/{main.guide}/index.md)",
            main.meta.get("description", ""),
            bar(tag("checked", plural(steps, "step")), f"`kubeguides run {main.guide}`"),
        )
