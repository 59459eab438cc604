"""One module per library. Each says what a call is, and nothing else."""
