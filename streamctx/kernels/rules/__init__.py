"""One file for each way of turning the levels into a prediction."""
