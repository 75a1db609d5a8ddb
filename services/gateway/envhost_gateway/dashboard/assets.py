"""The dashboard's pages and files, as bytes. Each is read once, when it is first asked for."""

import base64
import functools
import gzip
import hashlib
import importlib.metadata
from pathlib import Path
from typing import NamedTuple

_HERE = Path(__file__).parent
_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_ADD_SLASH = 'if (!location.pathname.endsWith("/")) location.replace(location.href.replace(/[?#]|$/, "/$&"))'
"""The only inline script. At a prefix with no slash after it, the first page's relative links would find no file."""
ADD_SLASH_HASH = f"sha256-{base64.b64encode(hashlib.sha256(_ADD_SLASH.encode()).digest()).decode()}"


class Asset(NamedTuple):
    media_type: str
    plain: bytes
    gzipped: bytes
    etag: str


def _asset(media_type: str, content: bytes) -> Asset:
    return Asset(media_type, content, gzip.compress(content, 5), f'W/"{hashlib.sha256(content).hexdigest()[:20]}"')


@functools.cache
def page(name: str, access: str, root: str) -> Asset:
    """`root` leads from the page to the service's root, such as `../..`, so its links work behind any path prefix."""
    import jinja2  # Most gateways never serve a page.

    loader = jinja2.FileSystemLoader(_HERE / "templates")
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    text = templates.get_template(f"{name}.html").render(page=name, access=access, root=root, add_slash=_ADD_SLASH)
    return _asset("text/html", text.encode())


def file(name: str) -> Asset | None:
    """Only listed files are served, so a request's path is never joined to a folder."""
    return _read(path) if (path := _files().get(name)) else None


@functools.cache
def _read(path: Path) -> Asset:
    return _asset(_TYPES[path.suffix], path.read_bytes())


@functools.cache
def _files() -> dict[str, Path]:
    """The libraries' files are taken from where their packages put them. The packages are never imported."""
    static = _HERE / "static"
    files = {path.relative_to(static).as_posix(): path for path in static.rglob("*") if path.suffix in _TYPES}
    files["lib/chart.js"] = _installed("chartkick", "chartkick/django/static/chartkick/Chart.bundle.js")
    return files


def _installed(package: str, path: str) -> Path:
    return Path(str(importlib.metadata.distribution(package).locate_file(path)))
