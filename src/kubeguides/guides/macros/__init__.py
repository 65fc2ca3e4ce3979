"""What pages can call. MkDocs' macros plugin and Zensical both load `define_env`."""

from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from kubeguides.guides.macros import blocks, listings
from kubeguides.guides.macros.evidence import evidence_block
from kubeguides.guides.pages import ROOT, Page
from kubeguides.guides.steps import Step


def guide_macros(guides: Sequence[str] = ()) -> dict[str, object]:
    """A guide's own tables and figures: `macros/cpu.py` is `cpu` on a page. By default, all."""
    here = Path(__file__).parent
    guides = guides or [folder.name for folder in (ROOT / "docs" / "guides").iterdir()]
    return {
        name: import_module(f"{__name__}.{name}")
        for name in guides
        if (here / f"{name}.py").exists() or (here / name / "__init__.py").exists()
    }


def define_env(env: Any) -> None:
    root = Path(env.project_dir).resolve()

    def step(name: str, **options: Any) -> str:
        return blocks.step_block(Step(root, name, **options))

    def not_run(reason: str, caller: Callable[[], str]) -> str:
        return blocks.not_run_block(reason, caller())

    def evidence() -> str:
        # MkDocs' page has a file; Zensical's has a path.
        path = env.page.file.src_uri if hasattr(env.page, "file") else env.page.path
        return evidence_block(Page(root, root / "docs" / path), guide_macros())

    env.variables.update(guide_macros())
    env.variables["listings"] = listings.Listings(root)
    for macro in (step, not_run, evidence):
        env.macro(macro)
