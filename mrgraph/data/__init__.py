"""Batches, columns and keys: the forms that data takes in memory and between ranks."""
