"""The folder that the commands put on `PYTHONPATH`."""
