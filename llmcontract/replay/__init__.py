"""Checking logged conversations against a contract."""
