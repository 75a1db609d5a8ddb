"""The manual as a site: it builds with no broken link, and it loads nothing from another host."""

import re
import subprocess
import sys

import pytest

from harness.tools import ROOT

pytestmark = pytest.mark.slow


def build(config, folder):
    command = [sys.executable, "-m", "mkdocs", "build", "--config-file", config, "--site-dir", folder]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_site_builds_and_loads_nothing_from_another_host(tmp_path):
    built = build(ROOT / "mkdocs.yml", tmp_path)
    assert built.returncode == 0, built.stderr
    assert 'id="envhost.client.Client.create"' in (tmp_path / "reference/python/client.html").read_text()
    assert (tmp_path / "repository/envs/aegis/index.html").exists()
    loaded = re.compile(r'<(?:script|link|img|iframe)\b[^>]*\b(?:src|href)="((?:https?:)?//[^"]*)')
    assert [url for page in tmp_path.rglob("*.html") for url in loaded.findall(page.read_text())] == []


def test_a_broken_link_or_anchor_fails_the_build(tmp_path):
    broken = ["gone.md", "#no-heading", "unlisted.md#not-there", "../gone.py", "../envs/toy/README.md#nor-here"]
    sound = ["#home", "../envs/toy#toy", "../envs/toy/code.py", "../envs"]
    files = {
        "mkdocs.yml": f"INHERIT: {ROOT}/mkdocs.yml\nhooks: [{ROOT}/docsite/hooks.py]\nplugins: []\nnav: [README.md]",
        "docs/README.md": "# Home\n\n" + "\n".join(f"[link]({link})" for link in broken + sound),
        "docs/unlisted.md": "# Unlisted",
        "envs/toy/README.md": "# Toy\n\n[sound](../../docs/README.md#home) [broken](../../docs/README.md#away)",
        "envs/toy/code.py": "handlers[0](gone)",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    built = build(tmp_path / "mkdocs.yml", tmp_path / "site")
    assert built.returncode == 1
    reported = re.findall(r"^WARNING .* contains a link '([^']*)'", built.stderr, re.MULTILINE)
    assert sorted(re.split("[/#]", link)[-1] for link in reported) == sorted(
        ["gone.md", "no-heading", "not-there", "gone.py", "nor-here", "away"]
    )
    assert re.search(r'^WARNING .* not included in the "nav".*\n\s+- unlisted.md', built.stderr, re.MULTILINE)
