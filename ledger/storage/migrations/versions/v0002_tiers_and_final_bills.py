"""What format 2 adds to receipts, grades and bills. Format 1 has none of it, so there is nothing to fill in."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("attempts", sa.Column("served_tier", sa.Text(), nullable=True))
    op.add_column("attempts", sa.Column("scrubbed", sa.Boolean(), nullable=True))
    for name in ("thinking_sha256", "message_sha256", "data_sha256"):
        op.add_column("attempts", sa.Column(name, sa.Text(), nullable=True))
    op.add_column("grades", sa.Column("extracted", sa.Text(), nullable=True))
    op.add_column("runs", sa.Column("billed_final", sa.Boolean(), nullable=False, server_default=sa.false()))
