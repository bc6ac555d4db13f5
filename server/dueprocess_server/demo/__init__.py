"""Simulated support agents for `dueprocess demo`. They use the SDK as a real agent would, and know of no check."""
