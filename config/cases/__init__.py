"""Turns a file's rows into cases, or into answers made elsewhere."""
