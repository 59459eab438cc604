"""Native drivers, which no node records: a replay refuses them, and a recording warns."""
