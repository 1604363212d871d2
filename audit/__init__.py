"""Verifies a run by replaying its chain, and writes and opens bundles."""
