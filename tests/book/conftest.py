"""The pages of the book, as sources and as built.

A test that takes ``page``, ``notebook`` or ``chapter`` runs once for each such
page of the book, so ``pytest -k 04-`` checks one chapter.
"""

import ast
import os
import re
from dataclasses import dataclass
from functools import cached_property, partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import matplotlib.pyplot as plt
import nbformat
import pytest
import yaml

ROOT = Path(__file__).resolve().parents[2]
SITE = ROOT / "_build" / "html"
PHONE = {"width": 390, "height": 844}
PATIENCE = 120_000  # ms, for a long page to load on a busy machine

# The contrast between an element's text and whatever lies behind it, as in WCAG.
CONTRAST = """elements => {
  const pen = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const backs = element => element
    ? [...backs(element.parentElement), getComputedStyle(element).backgroundColor]
    : ["white"];
  const linear = v => (v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4);
  function light(colours) {
    for (pen.fillStyle of colours) pen.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map(v => linear(v / 255));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  }
  return elements.map(element => {
    const back = backs(element);
    const ratio = light([...back, getComputedStyle(element).color]) / light(back);
    return Math.max(ratio, 1 / ratio);
  });
}"""


@dataclass
class Page:
    path: Path

    @property
    def number(self):
        """The chapter's number, or None for front and back matter."""
        prefix = self.path.name[:2]
        return int(prefix) if prefix.isdigit() else None

    @property
    def is_chapter(self):
        return self.number is not None  # the first is number 0

    @property
    def html(self):
        return SITE / self.path.relative_to(ROOT).with_suffix(".html")

    @property
    def listed(self):
        return self.path in LISTED

    @cached_property
    def cells(self):
        if self.path.suffix == ".md":
            return [nbformat.v4.new_markdown_cell(self.path.read_text("utf-8"))]
        return nbformat.read(self.path, as_version=4).cells

    @property
    def code_cells(self):
        return [cell for cell in self.cells if cell.cell_type == "code"]

    @property
    def markdown(self):
        return "\n\n".join(c.source for c in self.cells if c.cell_type == "markdown")


TOC = yaml.safe_load((ROOT / "_toc.yml").read_text("utf-8"))
FILES = [TOC["root"], *(c["file"] for part in TOC["parts"] for c in part["chapters"])]
LISTED = [ROOT / file for file in FILES]
WRITTEN = [p for p in (ROOT / "chapters").iterdir() if p.suffix in (".ipynb", ".md")]
PAGES = [Page(path) for path in dict.fromkeys(LISTED + sorted(WRITTEN))]


def pytest_generate_tests(metafunc):
    for name, chosen in {
        "page": PAGES,
        "notebook": [page for page in PAGES if page.path.suffix == ".ipynb"],
        "chapter": [page for page in PAGES if page.is_chapter],
    }.items():
        if name in metafunc.fixturenames:
            metafunc.parametrize(name, chosen, ids=lambda page: page.path.stem)


@pytest.fixture(scope="session")
def pages():
    """Every page, by the stem of its file's name."""
    return {page.path.stem: page for page in PAGES}


@pytest.fixture
def on_her_file(pages, monkeypatch):
    """Run a chapter's imports and "Your own data", with the edits that a reader makes.

    With ``define``, the chapter's functions come too, but none of its other data.
    With ``read_only``, the section stops after the cell that reads her file.
    """
    monkeypatch.setattr(plt, "show", lambda: plt.gcf().canvas.draw())

    def run(chapter, file, *changes, define=False, read_only=False, **settings):
        cells, names = pages[chapter].cells, {}
        code = [cell.source if cell.cell_type == "code" else "" for cell in cells]
        first = next(i for i, text in enumerate(code) if text.startswith("# Your file"))
        last = next(i for i, cell in enumerate(cells) if "## Recap" in cell.source)
        section = "\n".join(code[first : first + 1 if read_only else last])
        for name, value in (settings | {"my_file": str(file)}).items():
            line = re.search(rf"(?m)^{name} = .*", section)[0]
            changes += ((line, f"{name} = {value!r}"),)
        for old, new in changes:
            assert old in section
            section = section.replace(old, new)
        taught = [s for s, c in zip(code[:first], cells) if not c.metadata.get("tags")]
        definitions = [
            ast.unparse(node)
            for node in ast.parse("\n".join(taught if define else [])).body
            if isinstance(node, ast.FunctionDef | ast.ClassDef)
        ]
        imports = next(text for text in code if text.startswith("# Imports"))
        with plt.rc_context():
            exec("\n".join([imports, *definitions, section]), names)
        return names

    yield run
    plt.close("all")


@pytest.fixture
def on_her_table(on_her_file, tmp_path):
    """Do the same for a frame, saved as a spreadsheet saves it."""

    def run(chapter, table, sep=",", decimal=".", changes=(), **options):
        path = tmp_path / "mine.csv"
        table.to_csv(path, index=False, sep=sep, decimal=decimal, encoding="utf-8-sig")
        return on_her_file(chapter, path, *changes, **options)

    return run


def give_up(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def site():
    """The folder of the built book."""
    if not (SITE / "index.html").exists():
        give_up("the book is not built: run `make book`")
    return SITE


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *details):
        pass


@pytest.fixture(scope="session")
def served(site):
    """The address of the site with its runtime: in a folder, as on GitHub Pages."""
    if not (site / "_static" / "live").exists():
        give_up("the book has no Python of its own: run `make site`, which needs npm")
    handler = partial(QuietHandler, directory=site.parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/{site.name}/"
        server.shutdown()


@pytest.fixture
def tab(browser, site):
    """A phone's tab, which fails the test on an outside request or a script's error."""
    context = browser.new_context(viewport=PHONE, offline=True, reduced_motion="reduce")
    context.set_default_timeout(PATIENCE)
    failed, errors = [], []
    context.on("requestfailed", lambda request: failed.append(request.url))
    context.on("weberror", lambda event: errors.append(event.error.message))
    yield context.new_page()
    outside = [url for url in failed if not url.startswith(site.as_uri())]
    context.close()
    assert not outside
    assert not errors


@pytest.fixture(scope="session")
def contrast():
    """A function that gives the least contrast of the text that a locator finds."""
    return lambda locator: min(locator.evaluate_all(CONTRAST))
