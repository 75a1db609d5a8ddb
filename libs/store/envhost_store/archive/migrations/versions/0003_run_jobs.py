"""The jobs of the runs that workers play."""

from alembic import op
from sqlalchemy import Column, Double, Integer, Text

revision = "0003"
down_revision = "0002"

Key = Text().with_variant(Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "run_jobs",
        Column("run_id", Key, primary_key=True),
        Column("owner", Key, nullable=False),
        Column("queue", Text, nullable=False),
        Column("status", Key, nullable=False),
        Column("tries", Integer, nullable=False),
        Column("losses", Integer, nullable=False),
        Column("due_at", Double, nullable=False),
    )
    op.create_index("run_jobs_by_status", "run_jobs", ["status"])
