"""Where a run stands now, for `status`, the live view and the monitor."""
