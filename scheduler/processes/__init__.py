"""The embedded engine's process and the cluster's services, from start to exit."""
