"""What a recording is: nodes, selectors, typed values and the run digest."""
