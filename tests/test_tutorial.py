"""The tutorial's code runs as one file and prints what it shows. Its quotations are real."""

import re

import pytest
from support import ROOT, run_script

TUTORIAL = ROOT / "docs/tutorial.md"
TEXT = TUTORIAL.read_text()
BLOCKS = list(re.finditer(r"^```(?P<language>\w+)\n(?P<body>.*?)^```$", TEXT, re.M | re.S))
QUOTATIONS = [block for block in BLOCKS if block["language"] in ("c", "cython")]
END_OF_BLOCK = "-- end of block --"


def source_links(text):
    return [TUTORIAL.parent / link for link in re.findall(r"\]\((\.\./[^)]+)\)", text)]


def without_layout(code):
    return " ".join(code.split())


def test_each_block_prints_what_is_shown_under_it():
    program, shown = "", []
    for block in BLOCKS:
        if block["language"] == "python":
            program += f"{block['body']}print({END_OF_BLOCK!r})\n"
            shown.append("")
        elif block["language"] == "text":
            shown[-1] += block["body"]
    assert any(shown)
    assert run_script(program).split(END_OF_BLOCK + "\n") == [*shown, ""]


@pytest.mark.parametrize("block", QUOTATIONS, ids=lambda block: block["body"].partition("\n")[0])
def test_a_quotation_is_in_the_file_linked_just_before_it(block):
    source = source_links(TEXT[: block.start()])[-1]
    assert without_layout(block["body"]) in without_layout(source.read_text())


def test_every_file_on_the_tour_exists():
    links = source_links(TEXT)
    assert links
    assert [link for link in links if not link.exists()] == []
