"""Reading the catalog's YAML files: their syntax, their keys, and the line that each value came from."""
