"""Decides what is queued when. Its folders plan runs, drive them, and host the processes."""
