from urllib.parse import unquote, urlsplit

import pytest

from tests.docs.pages import MANUAL, PAGES, anchors, blocks, links, name_of, spans
from tests.jobs import ROOT


def broken_links(page):
    broken = []
    for link in links(page.read_text()):
        parts = urlsplit(link)
        target = page.parent / unquote(parts.path) if parts.path else page
        if parts.scheme:
            continue
        if not target.exists() or (parts.fragment and parts.fragment not in anchors(target.read_text())):
            broken.append(link)
    return broken


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name_of)
def test_every_relative_link_and_anchor_resolves(page):
    assert broken_links(page) == []


@pytest.mark.parametrize("index", [ROOT / "README.md", ROOT / "docs/README.md"], ids=name_of)
def test_an_index_links_to_every_page(index):
    linked = {index.parent / urlsplit(link).path for link in links(index.read_text())}
    assert set(MANUAL) - linked - {index} == set()


def test_every_path_that_a_contributor_is_sent_to_exists():
    text = (ROOT / "CONTRIBUTING.md").read_text()
    words = " ".join(spans(text) + blocks(text, "sh")).split()
    tops = (ROOT, ROOT / "operator/paddlecrew")
    assert [word for word in words if "/" in word and not any((top / word).exists() for top in tops)] == []


def test_a_missing_file_or_heading_is_found(tmp_path):
    (tmp_path / "other.md").write_text("## kubectl's `habits`, again\n\n```sh\n# comment\n```\n")
    (tmp_path / "page.md").write_text(
        "# Top\n\n[a](#top) [b](other.md#kubectls-habits-again) [c](https://example.com/x) [d](gone.md)\n\n"
        "| In a table |\n| --- |\n| [e](other.md#comment) [f](#bottom) |\n"
    )
    assert broken_links(tmp_path / "page.md") == ["gone.md", "other.md#comment", "#bottom"]
