"""Every write that appends an entry. Each runs under its run's lock."""
