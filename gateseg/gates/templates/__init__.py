"""The Jinja templates beside this module."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape


def fill(template: str, **values: Any) -> str:
    """Render a template. In a page, every value is escaped."""
    environment = Environment(
        loader=PackageLoader("gateseg.gates.templates", "."),
        autoescape=select_autoescape(["html.jinja"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    return environment.get_template(f"{template}.jinja").render(values)
