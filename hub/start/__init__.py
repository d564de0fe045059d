"""``hub.init``, and the runs that this process has open."""
