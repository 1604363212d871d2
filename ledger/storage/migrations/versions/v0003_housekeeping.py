"""What an adopted answer cost where it was made, and what is kept of a deleted run."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("attempts", sa.Column("elsewhere_pico", sa.BigInteger(), nullable=True))
    op.create_table(
        "deleted_runs",
        sa.Column("checkpoint", sa.Text(), primary_key=True),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("deleted_at", sa.Text(), nullable=False),
        sa.Column("simulated", sa.Boolean(), nullable=False),
        sa.Column("spending", sa.Text(), nullable=False),
    )
