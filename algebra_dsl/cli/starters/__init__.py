"""What `algebra-dsl new` writes: a model or a script for each job, and data for the models."""
