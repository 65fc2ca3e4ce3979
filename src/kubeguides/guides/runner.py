"""Run a page's steps in a lab, and compare what they print with the records."""

import difflib
import json
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from importlib.metadata import version

import msgspec

from kubeguides.guides.pages import Page
from kubeguides.guides.steps import Step
from kubeguides.lab import RunningLab, Settings

_INTERPRETERS = {"python": [sys.executable], "bash": ["bash", "-euo", "pipefail"]}
_STABLE_OUTPUT = {"PYTHONUNBUFFERED": "1", "PYTHONUTF8": "1", "LC_ALL": "C", "NO_COLOR": "1"}


@dataclass(frozen=True)
class Result:
    step: Step
    output: str
    seconds: float
    failure: str | None = None
    """Names the page, the line and the step, and shows the difference."""
    updated: bool = False


def settings_for(page: Page, settings: Settings) -> Settings:
    return msgspec.structs.replace(settings, scenario=page.scenario)


def run_page(page: Page, lab: RunningLab, *, update: bool = False) -> Iterator[Result]:
    """Run the steps in order, each when its result is asked for, up to the first failure."""
    seconds = 0.0
    for step in page.steps:
        result = _run_step(page, step, lab, update=update)
        seconds += result.seconds
        yield result
        if result.failure:
            return
    if update:
        facts = {
            "kubernetes": (lab.cluster().fetch("/version") or {})["gitVersion"].removeprefix("v"),
            "moto": version("moto"),
            "seconds": 5 * (int(seconds / 5) + 1),
        }
        page.run_record_path.write_text(json.dumps(facts, indent=2) + "\n")


def execute(text: str, language: str, lab: RunningLab, *, timeout: int) -> tuple[int | None, str]:
    """Run a step's text as its own process. Returns its exit status (None if it hung) and output.

    The steps of one lab share a working folder, so one can leave a file for the next.
    """
    work, script, log = (lab.folder / name for name in ("work", "step", "step.log"))
    work.mkdir(exist_ok=True)
    script.write_text(text + "\n", encoding="utf-8")
    with log.open("w+", encoding="utf-8", errors="replace") as file:
        status = lab.run(
            [*_INTERPRETERS[language], str(script)],
            timeout=timedelta(seconds=timeout),
            cwd=work,
            env=lab.environment() | _STABLE_OUTPUT,
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
        )
        file.seek(0)
        output = file.read().replace(str(work), ".").replace(str(script), "step")
    return status, "".join(f"{line.rstrip()}\n" for line in output.rstrip().splitlines())


def _run_step(page: Page, step: Step, lab: RunningLab, *, update: bool) -> Result:
    started = time.monotonic()
    status, output = execute(step.text, step.language, lab, timeout=step.timeout)
    seconds = time.monotonic() - started
    recorded = step.recorded
    diff = "\n".join(
        difflib.unified_diff(
            step.masked(recorded or ""),
            step.masked(output),
            step.record_path.relative_to(page.root).as_posix(),
            "this run",
            lineterm="",
        )
    )
    if status == step.exit_status and recorded is not None and not diff:
        return Result(step, output, seconds)
    lab.check()
    if status == step.exit_status and update:
        step.record_path.write_text(output, encoding="utf-8")
        return Result(step, output, seconds, updated=True)
    record_it = f"If this run is right, record it: kubeguides run {page.name} --update"
    if status is None:
        problem = f"hung and was stopped after {step.timeout} s. Rerun with --keep to look around"
    elif status != step.exit_status:
        problem = f"exited with status {status}, not {step.exit_status}. "
        problem += "Rerun with --keep to look around"
    elif recorded is None:
        problem = f"has no recorded output. {record_it}"
    else:
        problem = f"printed something other than its record. {record_it}"
    parts = [f"{page.location}:{step.line}: step {step.title} {problem}", diff]
    if faults := (lab.folder / "supervisor.log").read_text().splitlines()[-8:]:
        parts += ["The lab's log ends:", *faults]
    return Result(step, output, seconds, failure="\n".join(filter(None, parts)))
