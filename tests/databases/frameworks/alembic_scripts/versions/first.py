"""Adds to the person's database, and takes that back."""

import sqlalchemy as sa
from alembic import op

revision, down_revision = "first", None


def upgrade():
    op.bulk_insert(op.create_table("plans", sa.Column("name", sa.Text)), [{"name": "free"}])
    op.add_column("users", sa.Column("plan", sa.Text))
    op.execute("update users set plan = 'free'")


def downgrade():
    op.drop_column("users", "plan")
    op.drop_table("plans")
