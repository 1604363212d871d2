"""From a grid to a plan entry, or to an amendment of one."""
