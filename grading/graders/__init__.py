"""The built-in grader types."""
