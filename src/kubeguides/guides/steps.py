"""A step: one snippet file, placed on a page, with the output recorded beside it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kubeguides.errors import KubeguidesError

LANGUAGES = {".py": "python", ".sh": "bash", ".yaml": "bash"}
_LAB_ADDRESS = r"127\.0\.0\.1:\d+"


@dataclass(frozen=True)
class Step:
    """The arguments of a page's `step(...)` call, and where the call stands."""

    root: Path
    name: str
    """The snippet's path below `snippets/`."""
    writes: str = ""
    """What the step changes, in words for the reader. Empty for a step that only reads."""
    exit_status: int = 0
    record: str = ""
    """Tells the records apart when one snippet is placed more than once."""
    mask: Sequence[str] = ()
    """Regular expressions for ages and generated ids, which may differ from the record."""
    timeout: int = 120
    """Seconds."""
    line: int = 0

    def __post_init__(self) -> None:
        if self.path.suffix not in LANGUAGES or not self.path.is_file():
            raise KubeguidesError(
                f"there is no snippet snippets/{self.name}. Add it as a .py, .sh or .yaml file"
            )

    @property
    def path(self) -> Path:
        return self.root / "snippets" / self.name

    @property
    def record_path(self) -> Path:
        return self.path.with_suffix(f".{self.record}.out" if self.record else ".out")

    @property
    def title(self) -> str:
        return f"{self.name} ({self.record})" if self.record else self.name

    @property
    def language(self) -> str:
        return LANGUAGES[self.path.suffix]

    @property
    def text(self) -> str:
        """What the page shows, the copy button gives and the runner runs."""
        text = self.path.read_text(encoding="utf-8").rstrip("\n")
        if self.path.suffix == ".yaml":
            return f"kubectl apply -f - <<'EOF'\n{text}\nEOF"
        return text

    @property
    def lab_only(self) -> bool:
        return "kubeguides lab stage" in self.text

    @property
    def recorded(self) -> str | None:
        path = self.record_path
        return path.read_text(encoding="utf-8") if path.exists() else None

    def masked(self, output: str) -> list[str]:
        """The lines to compare. Where a mask applies, so may the padding around it differ."""
        lines = []
        for line in output.splitlines():
            hidden = re.sub(_LAB_ADDRESS, "<masked>", line)
            for pattern in self.mask:
                hidden = re.sub(pattern, "<masked>", hidden)
            lines.append(" ".join(hidden.split()) if self.mask or hidden != line else line)
        return lines
