"""The folder that `playhead record` and `replay` put on `PYTHONPATH`, for its `sitecustomize`."""
