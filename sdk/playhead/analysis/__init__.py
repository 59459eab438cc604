"""What a recording shows once its nodes are read together: causal links and provenance."""
