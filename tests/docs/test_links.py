"""Every relative link in the README and the docs leads somewhere."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def prose_of(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.M | re.S)


def links_of(page):
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose_of(page)))
    return [target for target in targets if not re.match(r"[a-z]+:", target)]


def anchors_of(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.+)", prose_of(page), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def resolves(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors_of(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_anchors_resolve(page):
    assert [link for link in links_of(page) if not resolves(link, page)] == []


def test_broken_links_are_found():
    page = Path("page.md")
    page.write_text(
        "## `a`, b\n[1](#a-b) [2](#c) [3](gone.md) [4](https://example.org) `[5](6)`\n```\n# c\n```\n"
    )
    assert [link for link in links_of(page) if not resolves(link, page)] == ["#c", "gone.md"]


def test_the_readme_lists_every_page():
    listed = {ROOT / link.partition("#")[0] for link in links_of(PAGES[0])}
    assert [page.name for page in PAGES[1:] if page not in listed] == []
