"""Where each provider is, how it is reached, and what it charges."""
