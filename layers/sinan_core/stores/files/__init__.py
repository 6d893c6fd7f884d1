"""Files: their content in a bucket or in the table, and the rows that say whose they are."""
