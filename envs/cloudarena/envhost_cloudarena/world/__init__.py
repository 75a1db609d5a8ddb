"""AWS as it is simulated: an account, its prices and its bill, and the changes that are allowed."""
