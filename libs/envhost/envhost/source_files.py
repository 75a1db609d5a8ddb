"""Finds an environment's source files, and computes their digest.

The source files are the environment's module, the modules that it imports from the same folder, and the files that any
of those modules refers to, such as `"policy.md"`. Tests, scripts and results in that folder are excluded, and so are
installed libraries. The code is scanned as text and never run, so this works even if it has a syntax error.
"""

import contextlib
import hashlib
import inspect
import itertools
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

MAX_FILES_PER_NAME = 10_000
_WHOLE_BYTES = 16 << 20
_IMPORT = re.compile(r"^[ \t]*(?:from[ \t]+([\w.]+)[ \t]+)?import[ \t]*(\([^)]*\)|(?:.*\\\n)*.*)", re.MULTILINE)
_IMPORT_BY_NAME = re.compile(r"import_module\(|__import__\(")
_NOT_A_PLUGIN = re.compile(r"test_.*|tests|conftest|__init__|__main__|.*\W.*")
_PATH = re.compile(r"""(?:(/|\bPath\(|\bjoinpath\()\s*f?)?["']([\w.{*][^"'\n\\:]{0,199})(?=["'])""")
"""Matches a quoted relative path. A bare word counts only after `/` or `Path(`, which group 1 captures."""
_GOES_UP = re.compile(r"\.parent\.parent|\.parents\[")
_OF_A_DATA_FOLDER = re.compile(r"lock|redis|runs|damaged-.*|inventory\.json.*|archive\.sqlite.*")
"""Files that `envhost up` keeps writing to its data folder. That folder may also contain an environment's data."""
_NOT_A_SOURCE = re.compile(r"[.#].*|.*(~|\.(log|pyc|sw.|tmp|bak)|___jb_\w+___)|__pycache__|4913")
"""Hidden files, logs, bytecode and editors' temporary files. Vim writes a file named `4913` to test a folder."""


def root_of(module: str, file: Path) -> Path:
    """Return the folder on `sys.path` from which a module was imported."""
    return file.parents[module.count(".") + (file.name == "__init__.py")]


def source_files(root: Path, module: str) -> set[Path]:
    """Return the source files of the environment in `module`, which is imported from the folder `root`."""
    is_installed = root.name in ("site-packages", "dist-packages")
    found, seen, due = set[Path](), set[str](), [module]
    while due:
        name = due.pop()
        top, path = name.partition(".")[0], root.joinpath(*name.split("."))
        if name in seen or top in ("", "envhost") or (is_installed and top != module.partition(".")[0]):
            continue
        seen.add(name)
        due.append(name.rpartition(".")[0])
        for file, package in ((path / "__init__.py", name), (Path(f"{path}.py"), name.rpartition(".")[0])):
            with contextlib.suppress(OSError):
                text = file.read_text("utf-8-sig", errors="replace")
                found |= {file, *_named_files(text, file.parent, root)}
                due += _imported_modules(text, package)
                due += _modules_in(file.parent, package) if _IMPORT_BY_NAME.search(text) else ()
                break
    return found


def code_digest(kind: type, without: Collection[Path] = ()) -> str:
    """Return a 12-character hash of an environment class's source files, except those in `without`.

    The hash does not depend on where the folder is, or on the files' line endings.
    """
    try:
        root = root_of(kind.__module__, Path(inspect.getfile(kind)).absolute())
    except (TypeError, OSError, IndexError):  # The class was defined in a REPL or a notebook.
        return ""
    files = [file for file in source_files(root, kind.__module__) if file.resolve() not in without]
    named = sorted((os.path.relpath(file, root), _file_digest(file)) for file in files)
    return hashlib.sha256(ascii(named).encode()).hexdigest()[:12] if named else ""


def _imported_modules(text: str, package: str) -> Iterator[str]:
    """Yield every imported name that could be a module. Most are not modules in the environment's folder."""
    for origin, imported in _IMPORT.findall(text):
        if dots := len(origin) - len(origin.lstrip(".")):
            origin = ".".join(filter(None, [package.rsplit(".", dots - 1)[0], origin[dots:]]))
        yield origin
        for name in re.findall(r"(?:^|,)\W*(\w[\w.]*)", re.sub("#.*", "", imported)):
            yield f"{origin}.{name}" if origin else name


def _modules_in(folder: Path, package: str) -> Iterator[str]:
    """Yield the modules that a dynamic import could load: the whole package, or else the modules in `folder`."""
    for file in folder.glob("**/*.py" if package else "*.py"):
        parts = file.relative_to(folder).with_suffix("").parts
        if not any(map(_NOT_A_PLUGIN.fullmatch, parts)):
            yield ".".join([package, *parts]).strip(".")


def _named_files(text: str, folder: Path, root: Path) -> Iterator[Path]:
    """Yield the files that a module refers to by relative paths. A placeholder in an f-string matches anything."""
    above = [each for each in folder.parents if each.is_relative_to(root)] if _GOES_UP.search(text) else []
    starts = [folder, *above]
    for used_as_path, name in set(_PATH.findall(text)):
        if re.search(r"\.[A-Za-z]\w*$|\w/", name) or (used_as_path and re.fullmatch(r"[\w -]+", name)):
            pattern = re.sub(r"(\{[^}]*\})+", "*", name.replace("[", "[[]"))
            with contextlib.suppress(OSError, ValueError):
                matches = (match for start in starts for match in start.glob(pattern))
                files = (file for match in matches for file in _files_at(match, root))
                yield from itertools.islice(files, MAX_FILES_PER_NAME)


def _files_at(path: Path, root: Path) -> Iterator[Path]:
    path = Path(os.path.normpath(path))
    if root in path.parents and not any(map(_NOT_A_SOURCE.fullmatch, path.relative_to(root).parts)):
        if _OF_A_DATA_FOLDER.fullmatch(path.name) and path.with_name("lock").is_file():
            return
        if path.is_file():
            yield path
        elif path.is_dir() and not path.is_symlink():
            for child in sorted(path.iterdir()):
                yield from _files_at(child, root)


def _file_digest(file: Path) -> str:
    """Hash a file. For a large file, only its size and its start are hashed, so that replicas start quickly."""
    try:
        with file.open("rb") as opened:
            start, size = opened.read(_WHOLE_BYTES), os.fstat(opened.fileno()).st_size
    except OSError:
        return "unreadable"
    content = start.replace(b"\r\n", b"\n") if size <= _WHOLE_BYTES else b"%d %b" % (size, start)
    return hashlib.sha256(content).hexdigest()
