"""Batches, columns and keys: how data is represented in memory and between ranks."""
