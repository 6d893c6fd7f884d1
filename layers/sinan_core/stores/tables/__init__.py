"""The four-method table that all storage is written on, in memory, in SQLite and in DynamoDB."""
