"""`python -m docsite` writes the generated pages of the reference."""

from docsite import ROOT
from docsite.pages import generate

for page, text in generate().items():
    (ROOT / page).parent.mkdir(exist_ok=True)
    (ROOT / page).write_text(text, encoding="utf-8")
