"""Fields and times: the stage that corrects a prediction by them, and its casebook."""
