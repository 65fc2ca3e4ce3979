"""Small guides made up for tests of the runner and the lab."""

from pathlib import Path


def write_guide(root, body, snippets, *, guide="toy"):
    """A guide whose page is `body` below a title. `snippets` maps file names to text."""
    files = {f"snippets/{guide}/{name}": text for name, text in snippets.items()}
    files[f"docs/guides/{guide}/index.md"] = f"# The {guide} guide\n\n{body}\n"
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def processes_in(folder):
    """Process id to program name, for every process that works in or below the folder."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if str((process / "cwd").readlink()).startswith(str(folder)):
                found[int(process.name)] = (process / "comm").read_text().strip()
        except OSError:
            pass
    return found
