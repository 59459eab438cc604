"""Makes derived recordings: edited copies of a run, marked so that none passes for an original.

`pseudonymiser` redacts a run, node by node with `node_redactor`. `recordings` then gives the result
new ids and digests, and signs it.
"""
