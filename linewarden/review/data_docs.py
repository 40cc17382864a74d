"""A view for Great Expectations' Data Docs that needs no script and no other host. `gx/` names this module."""

from pathlib import Path
from typing import Any

from great_expectations.render.view import DefaultJinjaPageView
from jinja2 import ChoiceLoader, FileSystemLoader

TEMPLATES = Path(__file__).with_name("templates")


class PageView(DefaultJinjaPageView):
    """Great Expectations renders the content. Our templates replace those of its own that need Bootstrap or Vega."""

    def __init__(self, custom_styles_directory: Any = None, custom_views_directory: Any = None) -> None:
        super().__init__(custom_styles_directory, custom_views_directory)
        assert self.env.loader
        self.env.loader = ChoiceLoader([FileSystemLoader([TEMPLATES / "data_docs", TEMPLATES]), self.env.loader])
