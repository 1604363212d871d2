"""Batches."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("runs", sa.Column("batches", sa.BigInteger(), nullable=False, server_default="0"))
    op.add_column("lanes", sa.Column("batched", sa.BigInteger(), nullable=False, server_default="0"))
    op.add_column("attempts", sa.Column("batched", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.create_table(
        "batches",
        *(sa.Column(name, sa.BigInteger(), primary_key=True, autoincrement=False) for name in ("run_id", "number")),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("id", "spec", "worker", "state", "sealed_at")),
        *(sa.Column(name, sa.BigInteger(), nullable=False) for name in ("lane", "calls", "open")),
        *(sa.Column(name, sa.Text()) for name in ("submitted_at", "provider_id", "provider_state")),
        *(sa.Column(name, sa.Boolean(), nullable=False) for name in ("cancelling", "throttled")),
    )
