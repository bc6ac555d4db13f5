"""Record what an agent sees, says and does."""
