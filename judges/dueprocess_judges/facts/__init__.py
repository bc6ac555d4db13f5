"""The ways in which a fact that the agent stated is held against the log."""
