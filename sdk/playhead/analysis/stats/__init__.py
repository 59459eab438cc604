"""Figures over many runs: how often they fail and how, and what they cost."""
