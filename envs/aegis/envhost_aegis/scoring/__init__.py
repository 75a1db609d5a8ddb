"""The correct answer to a case, and the reward for a decision."""
