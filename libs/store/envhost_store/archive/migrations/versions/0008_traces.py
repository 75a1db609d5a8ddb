"""Standalone traces."""

from alembic import op
from sqlalchemy import BigInteger, Column, LargeBinary, Text

revision = "0008"
down_revision = "0007"

Key = Text().with_variant(Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "traces",
        Column("episode_id", Key, primary_key=True),
        Column("digest", Key, primary_key=True),
        Column("step", BigInteger, nullable=False),
        Column("number", BigInteger, nullable=False),
        Column("size", BigInteger, nullable=False),
        Column("data", LargeBinary, nullable=False),
    )
