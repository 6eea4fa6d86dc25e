"""Measuring a contract against labels."""
