"""Records a service with `per_request`: each request or job is a run, if it is worth storing.

`recorder` is the process's scope, and starts the runs. `run` and `request` have a run and its
nodes, which put off all costly work until the request calls a model, a tool or an agent.
`caches` gives a run the calls that filled a cache entry which it hit.
"""
