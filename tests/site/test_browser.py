"""The built site in Chromium, served from a sub-path on loopback."""

import re
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from kubeguides.guides.entries import all_entries
from kubeguides.guides.pages import runnable_pages
from kubeguides.guides.runner import execute
from tests.site.building import SUB_PATH
from tests.support import REPO

pytestmark = pytest.mark.peer

EVERY_PAGE = sorted(
    re.sub(r"(index)?\.md$", lambda m: "" if m[1] else "/", str(path.relative_to(REPO / "docs")))
    for path in (REPO / "docs").rglob("*.md")
)
QUICK_PAGES = ["", "guides/cpu/"]
PAGES = [p if p in QUICK_PAGES else pytest.param(p, marks=pytest.mark.slow) for p in EVERY_PAGE]
CPU = runnable_pages(["cpu/index"])[0]
STEP_CODE = ".kg-step:not(.kg-step--not-run) > .highlight"


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def address(site):
    root = str(site).removesuffix(SUB_PATH.rstrip("/"))
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=root)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}{SUB_PATH}"
        server.shutdown()


@pytest.fixture(scope="module")
def browser(program):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program("chromium"),
            args=["--disable-background-networking", "--disable-component-update"],
        )


@pytest.fixture
def visit(browser, address):
    """Opens a page. Any console error, or request beyond the site's own files, fails the test."""
    contexts, faults = [], []

    def refuse(route):
        faults.append(f"request to {route.request.url}")
        route.abort()

    def open_page(path, **options):
        permissions = ["clipboard-read", "clipboard-write"]
        contexts.append(browser.new_context(base_url=address, permissions=permissions, **options))
        contexts[-1].route(re.compile(rf"^(?!{re.escape(address)}[^?]*$)"), refuse)
        page = contexts[-1].new_page()
        page.on("console", lambda line: line.type == "error" and faults.append(line.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.goto(f"./{path}")
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []


def serious_findings(page):
    page.evaluate((REPO / ".peers/node_modules/axe-core/axe.min.js").read_text())
    return [
        f"{each['id']}: {node['html'][:120]}: {node['failureSummary']}"
        for each in page.evaluate("axe.run({resultTypes: ['violations']})")["violations"]
        if each["impact"] in ("serious", "critical")
        for node in each["nodes"][:3]
    ]


def reveal(block):
    """Open the tabs and details around a block."""
    block.evaluate("""block => {
        for (let each = block; each; each = each.parentElement) {
            if (each.matches("details")) each.open = true;
            if (each.matches(".tabbed-block")) {
                const index = [...each.parentElement.children].indexOf(each);
                each.closest(".tabbed-set").querySelectorAll(":scope > input")[index].click();
            }
        }
    }""")


def copy(page, block):
    reveal(block)
    block.get_by_title("Copy to clipboard").click()
    return page.evaluate("navigator.clipboard.readText()")


@pytest.mark.parametrize("path", PAGES)
def test_a_page_is_accessible_in_the_light_theme_at_phone_width(visit, path):
    page = visit(path, color_scheme="light", viewport={"width": 360, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert serious_findings(page) == []


@pytest.mark.parametrize("path", PAGES)
def test_a_page_is_accessible_in_the_dark_theme(visit, path):
    page = visit(path, color_scheme="dark")
    assert page.locator("body").get_attribute("data-md-color-scheme") == "slate"
    assert serious_findings(page) == []


def test_the_home_page_says_it_all_on_one_screen(visit):
    page = visit("", viewport={"width": 1366, "height": 768})
    assert page.locator(".kg-card").count() == len({each.guide for each in runnable_pages()})
    command = page.locator("article pre").bounding_box()
    assert command["y"] + command["height"] <= 768


def test_tabs_switch(visit):
    page = visit("get-started/")
    assert "[lab]" in page.locator(".tabbed-block:visible").inner_text()
    page.get_by_text("Commands and library only").click()
    assert copy(page, page.locator(".tabbed-block:visible .highlight")).endswith("pip install .")


def test_search_finds_a_word(visit):
    page = visit("")
    page.get_by_role("textbox", name="Search").press_sequentially("zensical")
    page.locator(".md-search-result__link").first.click()
    page.wait_for_url("**/contributing/*")


def entries_found(page, message):
    page.get_by_role("textbox", name="Search").fill(message)
    found = page.locator(".kg-match small").all_text_contents()
    return [each.removeprefix("Troubleshooting: ") for each in found]


@pytest.fixture
def search(visit):
    page = visit("reference/findings/")
    entries_found(page, f"see: kubeguides docs {all_entries()[0].id}")
    page.wait_for_selector(".kg-match")
    return page


def test_a_pasted_scheduler_event_leads_to_its_entry(search):
    event = (
        "Warning  FailedScheduling  pod/virt-launcher-db-0-x7k2p  0/12 nodes are available: "
        "1 node(s) didn't match pod anti-affinity rules, "
        "11 node(s) didn't match Pod's node affinity/selector."
    )
    assert "cpu.no-target" in entries_found(search, event)
    denied = (
        "An error occurred (UnauthorizedOperation) when calling the DescribeInstanceTopology "
        "operation: You are not authorized to perform this operation."
    )
    assert entries_found(search, denied)[0] == "topology.denied"
    assert entries_found(search, "my printer jams with thick paper") == []
    entries_found(search, 'reason: "NoSuitableNodesForHostModelMigration" --force title:')
    search.keyboard.press("Enter")
    search.wait_for_url("**/guides/cpu/troubleshooting/#no-target")


def test_each_finding_that_the_guides_print_leads_to_its_entry(search):
    outputs = "".join(step.recorded for page in runnable_pages() for step in page.steps)
    printed = re.findall(r"(?m)^((?:warn|fail|unknown) .+)\n(?: +fix.+\n)? +see: .+ (\S+)", outputs)
    assert printed
    printed = [(re.sub("demo|team-a", "payments", line), id) for line, id in printed]
    assert [(line, id) for line, id in set(printed) if id not in entries_found(search, line)] == []


def test_a_finding_in_recorded_output_links_to_its_entry(visit):
    page = visit("guides/cpu/")
    link = page.locator(".kg-output code a").first
    guide, anchor = link.inner_text().split(".")
    link.click()
    page.wait_for_url(f"**/guides/{guide}/troubleshooting/#{anchor}")


def test_without_javascript_the_page_is_whole(visit):
    page = visit("guides/cpu/", java_script_enabled=False)
    shown = page.locator(f"{STEP_CODE} code").all_text_contents()
    assert shown == [f"{step.text}\n" for step in CPU.steps]
    printed = page.locator(".kg-output code").all_text_contents()
    assert printed == [step.recorded for step in CPU.steps if step.recorded]
    assert page.locator(".kg-folded, .kg-values input").count() == 0


def test_long_output_is_folded_until_asked_for(visit):
    lengths = {(len(s.recorded.splitlines()), p.name) for p in runnable_pages() for s in p.steps}
    lines, guide = max(lengths)
    page = visit(f"guides/{guide}/")
    block = page.locator(".kg-output .highlight", has=page.locator(f"code > :nth-child({lines})"))
    reveal(block.first)
    folded = block.first.bounding_box()["height"]
    block.first.get_by_text(f"Show all {lines} lines").click()
    assert block.first.bounding_box()["height"] > folded


def test_the_download_link_gives_the_snippets(visit):
    page = visit("guides/cpu/")
    with page.expect_download() as download:
        page.get_by_text("Download the snippets").click()
    assert download.value.suggested_filename == "kubeguides-cpu.zip"
    assert "kubeguides-cpu/README.txt" in zipfile.ZipFile(download.value.path()).namelist()


@pytest.mark.parametrize(
    "guide", [each for each in runnable_pages() if "values" in each.meta], ids=lambda p: p.name
)
def test_your_values_change_the_code_and_nothing_else(visit, guide):
    yours = {"cluster": "Prod_7", "region": "eu-west-3", "account": "0" * 12, "namespace": "mine"}
    page = visit(f"guides/{guide.name}/")
    expected = [f"{step.text}\n" for step in guide.steps]
    for name, sample in guide.meta["values"].items():
        page.locator(f".kg-values [name={name}]").fill(yours[name])
        assert page.locator(".kg-value--yours", has_text=yours[name]).count()
        expected = [re.sub(rf"\b{sample}\b", yours[name], text) for text in expected]
        assert (
            page.locator(".kg-step > .kg-bar code", has_text=re.compile(f"^{sample}$")).count() == 0
        )
    page.reload()
    assert page.locator(f"{STEP_CODE} code").all_text_contents() == expected
    assert page.locator(".kg-output :is(.kg-value, .md-code__button)").count() == 0


def test_a_bad_value_is_explained_and_not_used(visit):
    page = visit("guides/cpu/")
    code = page.locator(f"{STEP_CODE} code")
    before = code.all_text_contents()
    for value in ["<b>x</b>", "a b", "a;b", "$(id)", 'a"', "Upper", "a-", "a" * 64, "no", "12"]:
        page.get_by_label("namespace", exact=True).fill(value)
        assert page.locator(".kg-values [role=status]").inner_text().startswith("Not used.")
        assert code.all_text_contents() == before


@pytest.mark.parametrize("namespace", [pytest.param("", marks=pytest.mark.slow), "payments-7"])
def test_what_the_copy_buttons_give_runs_in_a_lab(visit, new_lab, namespace):
    sample = CPU.meta["values"]["namespace"]
    page = visit("guides/cpu/")
    page.get_by_label("namespace", exact=True).fill(namespace)
    copied = [copy(page, block) for block in page.locator(STEP_CODE).all()]
    assert (namespace or sample) in "".join(copied)
    lab = new_lab(CPU.scenario)
    for step, text in zip(CPU.steps, copied, strict=True):
        status, output = execute(text, step.language, lab, timeout=step.timeout)
        assert status == step.exit_status, output
        # A longer name widens a table's columns, so compare words.
        expected = re.sub(rf"\b{sample}\b", namespace or sample, step.recorded)
        assert " ".join(step.masked(output)).split() == " ".join(step.masked(expected)).split()
    lab.close()
