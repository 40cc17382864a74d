"""A view for Great Expectations' Data Docs that needs no script and no other host. `gx/` names this module."""

import html
from pathlib import Path
from typing import Any

from great_expectations.render.view import DefaultJinjaPageView
from jinja2 import ChoiceLoader, FileSystemLoader, pass_context

TEMPLATES = Path(__file__).with_name("templates")


class PageView(DefaultJinjaPageView):
    """Great Expectations renders the content. Our templates replace those of its own that need Bootstrap or Vega."""

    def __init__(self, custom_styles_directory: Any = None, custom_views_directory: Any = None) -> None:
        super().__init__(custom_styles_directory, custom_views_directory)
        assert self.env.loader
        self.env.loader = ChoiceLoader([FileSystemLoader([TEMPLATES / "data_docs", TEMPLATES]), self.env.loader])

    @pass_context
    def render_content_block(self, jinja_context: Any, content_block: Any, *rest: Any, **options: Any) -> Any:
        """Left alone, a plain cell such as a file's name would be taken for markup."""
        if isinstance(content_block, str):
            return html.escape(html.unescape(content_block))
        return super().render_content_block(jinja_context, content_block, *rest, **options)
