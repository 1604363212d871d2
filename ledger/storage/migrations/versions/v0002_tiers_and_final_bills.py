"""The tier that served a call, a key removed from its answer, and a bill that is final. Format 1 has none of them."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("attempts", sa.Column("served_tier", sa.Text(), nullable=True))
    op.add_column("attempts", sa.Column("scrubbed", sa.Boolean(), nullable=True))
    op.add_column("runs", sa.Column("billed_final", sa.Boolean(), nullable=False, server_default=sa.false()))
