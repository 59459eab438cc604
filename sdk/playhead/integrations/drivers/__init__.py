"""Ways out of the process that no node records: a replay refuses them, and a recording warns."""
