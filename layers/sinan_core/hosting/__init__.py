"""A deployment's wiring: its AWS resources, start-up, logs, metrics and traces."""
