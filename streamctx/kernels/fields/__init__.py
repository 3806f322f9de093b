"""The stage that corrects a prediction by a stream's fields and times."""
