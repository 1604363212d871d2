"""Calls the user's own `function`, in processes apart from the one that holds calls open."""
