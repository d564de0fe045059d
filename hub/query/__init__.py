"""Reading runs back: records, summaries, curves and what is undelivered."""
