"""`playhead vary`: measures where the variation between runs comes from.

A *layer* is the model, the tools, or the clock and random values. To *free* one is to run it live
while the rest is replayed. Each such run is compared with a *control* replay that frees nothing.

The entry points are `plan.make_plan` and then `runner.measure`. `verdicts.py` compares one run with
the control, using `trajectory.py` and `attempts.py`, and `results.py` sums the runs up.
"""
