"""Which processes are alive: the embedded engine's lock, and the cluster's leases."""
