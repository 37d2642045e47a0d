"""Results as tables in a notebook. Whatever the user named stays plain text."""

from html import escape

import pandas as pd


def as_html(above: list[str], table: pd.DataFrame, below: list[str]) -> str:
    """Return a table between some lines of text, all of it escaped."""
    with pd.option_context("display.max_colwidth", None):
        body = table.to_html(escape=True, border=0, na_rep="")
    top, end = ("".join(f"<p>{escape(x)}</p>" for x in xs) for xs in (above, below))
    # The classes keep MathJax away from names with dollar signs.
    return f'<div class="mathjax_ignore tex2jax_ignore">{top}{body}{end}</div>'
