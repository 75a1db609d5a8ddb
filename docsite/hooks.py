"""MkDocs hooks that make the manual work as a site, while its pages keep working as files in the repository.

A page links to files outside `docs/` by relative paths. The hooks add each such file to the site, below `repository/`,
and rewrite the links. A Markdown file becomes a page, a source file becomes a page that shows its code, and a folder
becomes its README or a list of its files. A link to a missing file is left unchanged, so MkDocs reports it.
"""

import os
import re
from collections.abc import Callable
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page
from mkdocs.utils import get_relative_url

_OUTSIDE = "repository"
_READMES = ("envs/*/README.md", "examples/*/README.md")
_IMAGES = (".png", ".jpg", ".svg", ".gif")
_CODE_OR_LINK = re.compile(r"^(`{3,}).*?^\1|`[^`\n]*`|\]\((?P<path>[^)\s#:]+)(?=[)#])", re.DOTALL | re.MULTILINE)
_API_ROW = re.compile(r"^\| `(?P<path>envhost[\w.]*\.(?P<name>\w+))` \|", re.MULTILINE)


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add the environments' and examples' READMEs, and every file outside `docs/` that a page links to."""
    docs = Path(config.docs_dir).resolve()
    pending = [docs / each.src_uri for each in files.documentation_pages()]
    pending += [path for pattern in _READMES for path in docs.parent.glob(pattern)]
    seen = set(pending)

    def include(target: Path) -> str:
        if target not in seen and not target.is_relative_to(docs):
            seen.add(target)
            pending.append(target)
        return _address(target, docs)

    while pending:
        path = pending.pop()
        address = _address(path, docs)
        if path.suffix in _IMAGES:
            files.append(File.generated(config, address, abs_src_path=str(path)))
            continue
        text = _relinked(_as_markdown(path, docs.parent), path, docs, include)
        if existing := files.get_file_from_path(address):
            existing.content_string = text
        else:
            files.append(File.generated(config, address, content=text))
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    """On a page of the Python API, replace the tables of methods with mkdocstrings' full reference."""
    if not (page.file.src_uri.startswith("reference/python/") and _API_ROW.search(markdown)):
        return markdown
    introduction = _API_ROW.sub(r"| [`\g<name>`][\g<path>] |", markdown.partition("\n## ")[0])
    return "\n\n".join([introduction, *(f"::: {row['path']}" for row in _API_ROW.finditer(markdown))])


def _address(path: Path, docs: Path) -> str:
    """Return the path that a file or folder has among the site's sources."""
    if path.is_relative_to(docs):
        return path.relative_to(docs).as_posix()
    # MkDocs skips a name that begins with a dot.
    address = f"{_OUTSIDE}/{path.relative_to(docs.parent).as_posix()}".replace("/.", "/_")
    if path.is_dir():
        return f"{address}/README.md"
    return address if path.suffix in (".md", *_IMAGES) else f"{address}.md"


def _as_markdown(path: Path, root: Path) -> str:
    if path.suffix == ".md":
        return path.read_text(encoding="utf-8")
    heading = f"---\nsearch: {{exclude: true}}\nhide: [toc]\n---\n# `{path.relative_to(root)}`\n\n"
    if path.is_dir():
        names = sorted(each.name for each in path.iterdir() if not each.name.startswith((".", "__pycache__")))
        return heading + "\n".join(f"- `{name}`" for name in names)
    return f"{heading}``````{path.suffix.removeprefix('.')}\n{path.read_text(encoding='utf-8')}\n``````"


def _relinked(markdown: str, path: Path, docs: Path, include: Callable[[Path], str]) -> str:
    """Rewrite a page's relative links to the addresses that `include` returns for their targets."""

    def relink(found: re.Match[str]) -> str:
        if found["path"] is None:
            return found[0]
        target = Path(os.path.normpath(path.parent / found["path"]))
        if (target / "README.md").is_file():
            target /= "README.md"
        if not (target.exists() and target.is_relative_to(docs.parent)):
            return found[0]
        return f"]({get_relative_url(include(target), _address(path, docs))}"

    return _CODE_OR_LINK.sub(relink, markdown)
