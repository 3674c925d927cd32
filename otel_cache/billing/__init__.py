"""Prices, and the ledger of calls, batches and storage."""
