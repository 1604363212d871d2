"""Reads rows from CSV, JSON, YAML, xlsx and Parquet files."""
