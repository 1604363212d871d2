"""The read-only web monitor, and its metrics."""
