"""A run folder as users get it."""

import html

from ..runs import run


class Run(run.Run):
    """The result of a search. It reads from its folder, which may be incomplete."""

    def _repr_html_(self) -> str:
        from ..report.page import render

        page = html.escape(render(self, picture_bytes=2**20, most_rows=500))
        style = "width:100%;height:40rem;border:0"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'
