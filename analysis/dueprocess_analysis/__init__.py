"""Rates, reliability, validation and alerts. Private: nothing here is a public interface."""
