"""Connections, transactions, rows and migrations, on SQLite and PostgreSQL."""
