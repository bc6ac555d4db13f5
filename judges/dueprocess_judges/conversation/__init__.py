"""What the user and the agent said to each other, read once for all the checks that need it."""
