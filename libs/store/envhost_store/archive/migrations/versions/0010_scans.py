"""The question of a scan's grade, and who asked it."""

from alembic import op
from sqlalchemy import Column, Text, text

revision = "0010"
down_revision = "0009"

Key = Text().with_variant(Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.add_column("grades", Column("asked_by", Key))
    op.add_column("grades", Column("rubric", Text))
    op.create_index("grades_by_asker", "grades", ["asked_by", "status", "due_at"])
    of_scans = text("rubric IS NOT NULL")
    op.create_index("grades_by_scan", "grades", ["version", "status"], sqlite_where=of_scans, postgresql_where=of_scans)
