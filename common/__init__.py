"""Errors, money, JSON, text and secrets. Imports nothing from the other folders."""
