"""Sends one request, and keeps whatever comes back."""
