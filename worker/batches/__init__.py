"""Asking through the providers' batch APIs."""
