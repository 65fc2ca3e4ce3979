"""The site's Markdown as text for a terminal. Code and addresses are never wrapped."""

import html
import posixpath
import re
import textwrap
from collections.abc import Iterator

FENCE = r"^ *(?P<ticks>`{3,})[^\n]*\n(?P<code>.*?)^ *(?P=ticks) *$"
_BLOCK = re.compile(
    rf"{FENCE}|^ *(?P<table>(?:\|[^\n]*\n? *)+)|(?P<prose>^ *\S[^\n]*(?:\n *(?!```)\S[^\n]*)*)",
    re.MULTILINE | re.DOTALL,
)
_ITEM = re.compile(r"\n(?= *(?:[-*:]|\d+\.) )")
_BOX_TITLE = re.compile(r'^ *(?:!!!|\?\?\?\+?|===) *([\w-]*) *(?:"(.*)")?')
_CODE_OR_MARKUP = re.compile(
    r"(?P<code>(?P<ticks>`+).+?(?P=ticks))|\[(?P<text>[^\]]+)\]\((?P<address>[^)\s]+)\)"
    r"|<figure.*</figure>|\*\*|\{:? *[#.][^}]*\}|^#+ "
)


def plain_text(markdown: str, *, guide: str, width: int) -> str:
    """`guide` is the one whose troubleshooting page holds the text. Links are listed last."""
    links: list[str] = []

    def unmark(found: re.Match[str]) -> str:
        if not found["address"]:
            return found["code"] or ""
        if (target := _target(found["address"], guide)) not in links:
            links.append(target)
        return f"{found['text']} [{links.index(target) + 1}]"

    def fill(paragraph: str) -> str:
        text = html.unescape(_CODE_OR_MARKUP.sub(unmark, " ".join(paragraph.split())))
        marker = re.match(r"(?:[-*:]|\d+\.) |", text)
        assert marker
        return textwrap.fill(
            re.sub("^: ", "  ", text),
            width,
            subsequent_indent=" " * marker.end(),
            break_long_words=False,
            break_on_hyphens=False,
        )

    parts = []
    for block in _BLOCK.finditer(markdown):
        if block["ticks"]:
            # No margin: a here-document must end in the first column when it is pasted.
            parts.append(textwrap.dedent(block["code"]).rstrip())
        elif block["table"]:
            parts += ["\n".join(map(fill, row)) for row in _rows(block["table"])]
        else:
            prose = _BOX_TITLE.sub(lambda m: f"{m[2] or m[1].capitalize()}:", block["prose"])
            parts.append("\n".join(map(fill, _ITEM.split(prose))))
    parts.append("\n".join(f"[{number}] {each}" for number, each in enumerate(links, 1)))
    return "\n\n".join(filter(None, parts))


def _rows(table: str) -> Iterator[list[str]]:
    """Each row as lines of `heading: cell`, which fit any width."""
    header, _, *rows = [
        [cell.strip().replace("\\|", "|") for cell in re.findall(r"\|((?:`.*?`|\\.|[^|])+)", line)]
        for line in table.strip().splitlines()
    ]
    for row in rows:
        cells = zip(header, row, strict=False)
        yield [f"{name}: {cell}" if name else cell for name, cell in cells if cell]


def _target(address: str, guide: str) -> str:
    if "://" in address:
        return address
    page, _, anchor = address.partition("#")
    path = posixpath.normpath(f"docs/guides/{guide}/{page or 'troubleshooting.md'}")
    if anchor and path.endswith("/troubleshooting.md"):
        return f"kubeguides docs {path.split('/')[-2]}.{anchor}"
    return f"{path}#{anchor}" if anchor else path
