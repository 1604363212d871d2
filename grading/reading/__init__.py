"""Finds what an answer says: its choice, its number, its plain words."""
