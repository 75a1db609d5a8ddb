"""Marks the forks that inherit steps from their parents."""

from alembic import op
from sqlalchemy import BigInteger, Column

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("episodes", Column("inherited", BigInteger))
