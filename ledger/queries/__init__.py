"""Reads that go beyond a run's own totals."""
