"""One pass over a run's jobs, and the figures that it adds up."""
