"""Generates the manual's reference pages from the code, and holds the hooks that MkDocs builds the site with."""

from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
"""The repository's root folder."""
