"""The SQLite file: records, schema, queries, views and the ledger. Internal."""
