"""Runs the migrations inside the transaction that `schema.migrate` holds."""

from alembic import context

context.configure(**context.config.attributes)
context.run_migrations()
