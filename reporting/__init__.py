"""Tables, statistics, exports and the monitor. Reads the ledger only."""
