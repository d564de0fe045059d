"""Scripts that talk to a tracker's SDK: their calls are journaled, and their lookups answered."""
