"""Each episode's group and total reward. The worker fills them in for the episodes that are stored already."""

from alembic import op
from sqlalchemy import Column, Double, Text, text

revision = "0009"
down_revision = "0008"

Key = Text().with_variant(Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.add_column("episodes", Column("group_id", Key))
    op.add_column("episodes", Column("reward", Double))
    op.add_column("episodes", Column("reward_components", Text))
    op.create_index("episodes_by_group", "episodes", ["group_id", "episode_id"])
    missing = text("reward_components IS NULL")
    op.create_index(
        "episodes_without_totals", "episodes", ["episode_id"], sqlite_where=missing, postgresql_where=missing
    )
