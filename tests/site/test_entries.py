"""Findings, their troubleshooting entries, and `kubeguides docs`."""

import json
import re

import pytest
from typer.testing import CliRunner

from kubeguides.cli import app
from kubeguides.guides.entries import all_entries, find_entries
from kubeguides.guides.macros.listings import checks
from kubeguides.guides.pages import all_pages
from kubeguides.guides.plain_text import plain_text
from tests.support import REPO, kubeguides

CHECKS = [check for guide in sorted({p.guide for p in all_pages()}) for check in checks(guide)]
PAGE = """\
# Troubleshooting

## It is stuck { #stuck }

**Cause.** The `**gate**` stays, as [the source][src] and
[the next entry](#next) say.

- One item that is long enough to be wrapped.
- Two.

### Fix

{% call not_run("it needs AWS.") %}
```bash
# a comment { #not-an-entry }

a command that is much longer than the width of the terminal
```
{% endcall %}

!!! warning "Careful"

    See [the guide](index.md#clean-up).

| Message | Fix |
|---|---|
| `a|b` | Wait. |

## Next { #next }

More.

[src]: https://example.org/a-long-address/that-must-stay-whole#L1
"""
PRINTED = """\
Cause. The `**gate**` stays, as the
source [1] and the next entry [2] say.

- One item that is long enough to be
  wrapped.
- Two.

Fix

Not run in the lab: it needs AWS.

# a comment { #not-an-entry }

a command that is much longer than the width of the terminal

Careful:

See the guide [3].

Message: `a|b`
Fix: Wait.

[1] https://example.org/a-long-address/that-must-stay-whole#L1
[2] kubeguides docs new.next
[3] docs/guides/new/index.md#clean-up"""


def test_an_entry_reads_as_plain_text(tmp_path):
    path = tmp_path / "docs/guides/new/troubleshooting.md"
    path.parent.mkdir(parents=True)
    path.write_text(PAGE)
    stuck, following = find_entries("new", tmp_path)
    assert (stuck.id, stuck.title, following.markdown) == ("new.stuck", "It is stuck", "More.")
    assert plain_text(stuck.markdown, guide="new", width=40) == PRINTED


def test_each_check_has_its_troubleshooting_entry():
    entries = [each.id for each in all_entries()]
    assert len(entries) == len(set(entries))
    assert [check.id for check in CHECKS if check.id not in entries] == []


def test_each_check_in_the_source_is_in_the_reference():
    source = "".join(path.read_text() for path in (REPO / "src").rglob("*.py"))
    assert set(re.findall(r'\bCheck\(\s*"([^"]+)"', source)) == {check.id for check in CHECKS}


@pytest.mark.parametrize("entry", all_entries(), ids=lambda entry: entry.id)
def test_each_entry_prints_without_markup(entry):
    text = plain_text(entry.markdown, guide=entry.guide, width=100)
    assert text
    assert re.findall(r"```|\]\(|\]\[|\*\*|<(?:a|div|svg)\b|^\|", re.sub("`[^`]+`", "", text)) == []


def test_docs_prints_one_entry_or_lists_a_guides():
    entry = find_entries("cpu")[0]
    runner = CliRunner()
    assert runner.invoke(app, ["docs", entry.id]).stdout.startswith(f"{entry.title}\n\n")
    listed = runner.invoke(app, ["docs", "cpu"]).stdout.splitlines()[1:]
    assert [line.split()[0] for line in listed] == [each.id for each in find_entries("cpu")]
    printed = json.loads(runner.invoke(app, ["docs", entry.id, "-o", "json"]).stdout)
    assert [each["markdown"] for each in printed["entries"]] == [entry.markdown]


def test_a_mistyped_id_gets_a_suggestion():
    result = kubeguides("docs", CHECKS[0].id + "x")
    assert (result.returncode, result.stdout) == (2, "")
    assert f"Did you mean {CHECKS[0].id}?" in result.stderr
