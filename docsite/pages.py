"""Renders each generated page of the reference from its template in `templates/`, which holds the page's prose."""

import re

from jinja2 import Environment, PackageLoader, StrictUndefined

from docsite import commands, python_api, routes, settings

_NOTICE = "<!-- `python -m docsite` generates this page from the code and docsite/templates/{}. -->"


def generate() -> dict[str, str]:
    """Return the text of every generated page, by its path in the repository."""
    templates = Environment(loader=PackageLoader("docsite"), undefined=StrictUndefined, trim_blocks=True)
    templates.globals.update(commands=commands, python_api=python_api, routes=routes, settings=settings)
    pages = {}
    for name in templates.list_templates(["jinja"]):
        text = f"{templates.get_template(name).render()}\n\n{_NOTICE.format(name)}\n"
        pages[f"docs/reference/{name.removesuffix('.jinja')}"] = re.sub(r"\n{3,}", "\n\n", text)
    return pages
