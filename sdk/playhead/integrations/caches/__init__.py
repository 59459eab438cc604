"""Hooks the caches in a service's memory, which one request fills and later ones hit.

The current node is told of both, so that each run can be replayed by itself. `functions` hooks
`functools`, where a fill is one call. `stores` hooks the caches that are read and written by key,
where a fill lasts from a miss to a write, and `branches` tells whether that is all it does.
"""
