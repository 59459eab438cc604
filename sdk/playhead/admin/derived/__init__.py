"""Makes derived recordings: edited copies of a run, marked as never having happened as such.

`pseudonymiser` redacts a run, node by node with `node_redactor`. `recordings` then gives the result
new ids and digests, and signs it.
"""
