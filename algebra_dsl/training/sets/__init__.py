"""Training and prediction for `particles`, whose examples are sets of any size."""
