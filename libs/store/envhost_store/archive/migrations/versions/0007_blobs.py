"""The blob collector's tables."""

from alembic import op
from sqlalchemy import BigInteger, Column, Integer, LargeBinary, Text

revision = "0007"
down_revision = "0006"

Key = Text().with_variant(Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "episode_blobs",
        Column("episode_id", Key, primary_key=True),
        Column("digests", LargeBinary, nullable=False),
    )
    op.create_table(
        "blob_claim",
        Column("place", Integer, primary_key=True, autoincrement=False),
        Column("claim_id", Text, nullable=False),
        Column("passes", BigInteger, nullable=False),
    )
