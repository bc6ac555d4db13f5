"""What the safety checks share: the words for actions, what the user asked for, and what a call does."""
