"""What all the notebook views share. Colours are translucent, so that they suit light and dark themes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

_STYLE = """
.bw { font: 12px/1.5 ui-monospace, Menlo, Consolas, monospace; max-width: 64em; text-align: left; }
.bw .box { border: 1px solid #8886; border-radius: 6px; padding: 4px 8px; margin: 4px 0; }
.bw .cond { border-color: #e8912d; background: #e8912d12; }
.bw .while { border-color: #3b8eea; background: #3b8eea12; }
.bw .function { border-color: #3cb371; background: #3cb37112; }
.bw .side { flex: 1 1 26em; min-width: 0; }
.bw .sides { clear: both; display: flex; flex-wrap: wrap; column-gap: 8px; }
.bw .row { display: flex; flex-wrap: wrap-reverse; align-items: flex-end; column-gap: 1.5em; }
.bw .row { border-top: 1px solid #8884; }
.bw .step { padding-left: 2em; text-indent: -2em; }
.bw .row > * { min-width: 0; overflow-wrap: normal; word-break: normal; overflow-x: auto; }
.bw .source { margin-left: auto; text-align: right; white-space: pre-wrap; }
.bw .source, .bw .note { opacity: 0.7; }
.bw .type { color: #2f9e8f; white-space: nowrap; }
.bw .place { white-space: nowrap; }
.bw .raise { color: #e5534b; }
.bw .padded { border: 1px dashed; border-radius: 4px; padding: 0 4px; }
.bw summary { cursor: pointer; display: list-item; }
.bw summary .source { float: right; max-width: 45%; }
.bw svg { width: 28em; max-width: 100%; font: inherit; }
.bw svg text { fill: currentColor; }
.bw table { border-collapse: collapse; font: inherit; color: inherit; }
.bw th, .bw td { padding: 1px 1.5em 1px 0; text-align: left; border-top: 1px solid #8882; }
"""
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "'": "&#x27;"})


def escape(content: str) -> str:
    """Do as `html.escape` does, whose module is slow to import."""
    return content.translate(_ENTITIES)


def text(content: object, style: str = "") -> str:
    """Return any text as HTML that shows just that text."""
    # A notebook would typeset what stands between two dollar signs, if they were in one element.
    escaped = escape(str(content)).replace("$", "<span>$</span>")
    return f'<span class="{style}">{escaped}</span>' if style else escaped


def table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return a table of text."""
    head = "".join(f"<th>{text(cell)}</th>" for cell in heading)
    body = "".join(f"<tr>{''.join(f'<td>{text(cell)}</td>' for cell in row)}</tr>" for row in rows)
    return f"<table><tr>{head}</tr>{body}</table>"


def framed(title: str, body: str) -> str:
    """Return a whole view, given its contents as HTML."""
    return f'<div class="bw"><style>{_STYLE}</style><div class="box"><b>{text(title)}</b>{body}</div></div>'
