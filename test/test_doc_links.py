"""The relative links and anchors in the repository's Markdown files."""

import os
import re
from collections import Counter
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

REPOSITORY_ROOT = Path(__file__).resolve().parents[1]
BUILD_DIRECTORY_NAMES = ("build", "install", "log")  # colcon's
HEADING_TAGS = ("h1", "h2", "h3", "h4", "h5", "h6")


class MarkdownPage(HTMLParser):
    """Collects the link targets of a rendered Markdown file, and the anchors that GitHub gives its headings."""

    def __init__(self, path):
        super().__init__()
        self.link_targets = []
        self.anchors = set()
        self._slug_counts = Counter()
        self._heading_text = ""
        self.feed(MarkdownIt().enable("table").render(path.read_text(encoding="utf-8")))

    def handle_starttag(self, tag, attrs):
        self.link_targets += [value for name, value in attrs if name in ("href", "src")]
        if tag in HEADING_TAGS:
            self._heading_text = ""

    def handle_data(self, data):
        self._heading_text += data

    def handle_endtag(self, tag):
        if tag in HEADING_TAGS:
            slug = re.sub(r"[^\w -]", "", self._heading_text.lower()).replace(" ", "-")
            repeat_count = self._slug_counts[slug]
            self.anchors.add(f"{slug}-{repeat_count}" if repeat_count else slug)
            self._slug_counts[slug] += 1


def list_markdown_files():
    paths = []
    for directory, subdirectory_names, file_names in os.walk(REPOSITORY_ROOT):
        subdirectory_names[:] = [
            name for name in subdirectory_names if not name.startswith(".") and name not in BUILD_DIRECTORY_NAMES
        ]
        paths += [Path(directory, name) for name in file_names if name.endswith(".md")]
    return sorted(paths)


def is_broken_link(page_path, link_target):
    url = urlsplit(link_target)
    if url.scheme or url.netloc:
        return False
    target_path = page_path.parent / unquote(url.path) if url.path else page_path
    if not target_path.exists():
        return True
    if url.fragment and target_path.suffix == ".md":
        return unquote(url.fragment) not in MarkdownPage(target_path).anchors
    return False


def find_broken_links(page_path):
    return [target for target in MarkdownPage(page_path).link_targets if is_broken_link(page_path, target)]


@pytest.mark.parametrize("page_path", list_markdown_files(), ids=lambda path: str(path.relative_to(REPOSITORY_ROOT)))
def test_markdown_file_has_no_broken_link(page_path):
    assert find_broken_links(page_path) == []


@pytest.mark.parametrize(
    ("markdown", "expected_targets"),
    [
        ("[link](other.md#the-aqua-command)", []),
        ("[link](other.md#limits-1)", []),
        ("[link](https://example.com/missing.md)", []),
        ("`[code](missing.md)`", []),
        ("[link](missing.md)", ["missing.md"]),
        ("[link](#limits)", ["#limits"]),
        ("[link](other.md#comment)", ["other.md#comment"]),
        ('<img src="missing.jpg">', ["missing.jpg"]),
    ],
)
def test_find_broken_links_reports_missing_files_and_anchors(tmp_path, markdown, expected_targets):
    (tmp_path / "other.md").write_text("# The `aqua` command\n## Limits\n## Limits\n```\n# comment\n```\n")
    page_path = tmp_path / "page.md"
    page_path.write_text(markdown)
    assert find_broken_links(page_path) == expected_targets
