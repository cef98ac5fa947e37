"""Each format is read back by a real parser of it, where one can be had, and must give the user's own text."""

import re
import shutil
import subprocess
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from hypothesis import given, seed
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from checkers.present.showing import show
from fsm.draw import escape, markdown
from fsm.values import printable
from tests.fsm.draw.odd import TEXTS, odd_spec, odd_trace

each_text = pytest.mark.parametrize("text", TEXTS, ids=range(len(TEXTS)))
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


class Parsed(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.shape, self.texts = [], []
        self.feed(page)

    def handle_starttag(self, tag, attrs):
        if tag not in ("text", "wbr"):  # a longer label wraps into more lines
            self.shape.append((tag, [name for name, _ in attrs]))

    def handle_data(self, data):
        self.texts.append(data)


@each_text
@pytest.mark.parametrize("subject", [odd_spec, odd_trace])
@pytest.mark.parametrize(("form", "to_html"), [("html", str), ("markdown", MARKDOWN.render)])
def test_names_add_no_markup(text, subject, form, to_html):
    odd, plain = (Parsed(to_html(show(subject(each), form))) for each in (text, "plain"))
    assert odd.shape == plain.shape
    assert printable(f"{text} summary") in odd.texts


@seed(1)
@given(st.text("ab1 .)_*`\\|<>&#-+=[]!~:\n", min_size=1).filter(str.strip))
def test_markdown_gives_back_any_text(text):
    parsed = Parsed(MARKDOWN.render(escape.markdown(text)))
    assert parsed.shape == [("p", [])]
    assert "".join(parsed.texts).strip() == printable(text).strip()


def test_nothing_closes_a_code_block_early():
    (block,) = MARKDOWN.parse(markdown.fenced("````\n# out", "text"))
    assert block.content == "````\n# out\n"


@each_text
@pytest.mark.parametrize("subject", [odd_spec, odd_trace])
def test_the_terminal_gets_no_control_characters(text, subject):
    shown = show(subject(text))
    assert all(line.isprintable() for line in shown.split("\n"))
    assert printable(f"{text} row") in shown


@each_text
@pytest.mark.parametrize("subject", [odd_spec, odd_trace])
def test_mermaid_gets_only_words_and_entities(text, subject):
    escaped = escape.mermaid(text)
    assert re.sub(r"#(\d+);", lambda match: chr(int(match[1])), escaped) == printable(text)
    assert not set(re.sub(r"#\d+;", "", escaped)) & set('<>"#;:%{}[]`*$&\\')
    odd, plain = (show(subject(each), "mermaid") for each in (text, "plain"))
    assert escape.mermaid(f"{text} row") in odd
    assert [line.split()[0] for line in odd.splitlines()] == [line.split()[0] for line in plain.splitlines()]


@each_text
@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_graphviz_draws_the_names_as_they_are(text):
    drawn = subprocess.run(
        ["dot", "-Tsvg"], input=show(odd_spec(text), "dot").encode(), capture_output=True, check=True
    )
    labels = {node.text for node in ElementTree.fromstring(drawn.stdout).findall(".//{*}text")}
    phases = {printable(f"{text} {name}".lower()) for name in ("first", "second")}
    assert labels == {printable(f"{text} table"), printable(f"{text} row"), *phases}
