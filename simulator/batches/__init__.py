"""The three batch APIs."""
