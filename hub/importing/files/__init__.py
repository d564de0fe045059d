"""The source ``files``: trainers' states, loss files, CSV files and hub's exports."""
