"""What MkDocs does for this manual besides its plugins: equations, doctests and the notebook."""

import html
import logging
import re
from pathlib import Path

import griffe
from latex2mathml.converter import convert
from mkdocs.structure.files import File
from nbconvert import MarkdownExporter

NOTEBOOK = Path(__file__).parents[1] / "examples" / "gallery" / "chaos.ipynb"
EQUATION = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)
FUNCTION = re.compile(r"<mi>(sin|cos|tan|cot|tanh|exp|ln|log)</mi>(?=<m[in]>|<msu)")
"""Browsers put no space between such a name and its argument."""

logger = logging.getLogger("mkdocs.hooks")


def on_files(files, config):
    """Add the notebook as a page, with the outputs that it was saved with."""
    text, resources = MarkdownExporter().from_filename(str(NOTEBOOK))
    made = {"notebook.md": text, NOTEBOOK.name: NOTEBOOK.read_bytes(), **resources["outputs"]}
    for name, content in made.items():
        files.append(File.generated(config, name, content=content))


def on_page_content(content, page, **_):
    """Turn LaTeX into MathML, which browsers show without a script or a network."""

    def mathml(match):
        latex = html.unescape(match[2])
        typeset = convert(latex, display="block" if match[1] == "div" else "inline")
        typeset = FUNCTION.sub(r'\g<0><mspace width="0.17em"/>', typeset)
        if "\\" in typeset:  # An unknown command is passed through as text.
            logger.warning("%s: cannot typeset %s", page.file.src_uri, latex)
        return f'<div style="margin: 1em 0">{typeset}</div>' if match[1] == "div" else typeset

    return EQUATION.sub(mathml, content)


class Doctests(griffe.Extension):
    """Shows a docstring's "Example:" as code. The parser does that only for the plural."""

    def on_instance(self, *, obj, **_):
        if obj.docstring:
            obj.docstring.value = re.sub(r"(?m)^Example:$", "Examples:", obj.docstring.value)
