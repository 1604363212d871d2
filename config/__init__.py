"""What the user writes: grid files, case files, providers, prices and settings."""
