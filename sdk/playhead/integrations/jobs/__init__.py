"""Hooks on job queues. Sending a job is one `db` node, and with `per_request` running one is a run.

`broker` has what all queues share on the sending side, and `rq_client` and `celery_client` use it.
`job` is the run of one job, which `rq_worker` and `celery_worker` record and replay.
"""
