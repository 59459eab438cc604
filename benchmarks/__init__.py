"""What Playhead costs, beside its peers and as things grow. `make bench` runs this package."""
