"""Records and serves the clock and random values that the application reads."""
