"""Alerts: a sequential test on each agent's live runs, the state that it keeps, and delivery."""
