"""The architecture page names files and functions that exist."""

import re

import pytest
from support import ROOT

DOCS = ROOT / "docs"
HOPS = re.findall(
    r"^\| (\d+) \| \[.*?\]\((.*?)\) \| `(\w+)` \|", (DOCS / "architecture.md").read_text(), re.M
)


def test_the_hops_of_a_wake_are_numbered_in_order():
    assert [int(number) for number, _, _ in HOPS] == list(range(1, 12))


@pytest.mark.parametrize(("number", "path", "function"), HOPS)
def test_a_hop_is_defined_in_its_file(number, path, function):
    assert re.search(rf"^ *(cdef|static) [\w *]+\b{function}\(", (DOCS / path).read_text(), re.M)


@pytest.mark.parametrize("page", [*ROOT.glob("*.md"), *DOCS.glob("*.md")], ids=lambda p: p.name)
def test_each_link_of_a_page_leads_to_a_file_and_a_heading(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "code", page.read_text(), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], path
