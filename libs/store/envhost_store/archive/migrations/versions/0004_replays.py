"""The episodes that wait to be replayed, and the mismatches that replays have found."""

from alembic import op
from sqlalchemy import Boolean, Column, Double, Integer, Text

revision = "0004"
down_revision = "0003"

Key = Text().with_variant(Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "replays",
        Column("episode_id", Key, primary_key=True),
        Column("tries", Integer, nullable=False),
        Column("queued_at", Double, nullable=False),
        Column("due_at", Double, nullable=False),
    )
    op.create_index("replays_by_age", "replays", ["queued_at"])
    op.create_table(
        "mismatches",
        Column("episode_id", Key, primary_key=True),
        Column("env", Key, nullable=False),
        Column("env_version", Text, nullable=False),
        Column("found_at", Double, nullable=False),
        Column("repeatable", Boolean, nullable=False),
        Column("recycled", Boolean, nullable=False),
        Column("mismatch", Text, nullable=False),
    )
    op.create_index("mismatches_by_age", "mismatches", ["found_at", "env", "repeatable", "recycled"])
