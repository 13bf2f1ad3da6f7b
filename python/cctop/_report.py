"""A report's page."""

from dataclasses import dataclass, field
from html import escape
from typing import Any


@dataclass(frozen=True)
class Report:
    """A page that needs no other file. A notebook shows it in the cell."""

    html: str = field(repr=False)
    summary: dict[str, Any] = field(repr=False)
    """What `cctop report --json` prints."""

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and script apart from the notebook's. Its links need a base of their own.
        page = self.html.replace("<head>", '<head><base href="about:srcdoc">', 1)
        size = "width: 100%; height: 800px; border: 0"
        return f'<iframe title="Report" sandbox="allow-scripts" style="{size}" srcdoc="{escape(page)}"></iframe>'
