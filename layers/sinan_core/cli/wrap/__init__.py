"""`sinan init --from`: a catalog that serves an agent of an existing app."""
