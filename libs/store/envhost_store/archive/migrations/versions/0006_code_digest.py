"""Records the digest of the code that each episode began on."""

from alembic import op
from sqlalchemy import Column, Text

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("episodes", Column("code_digest", Text))
