"""What a run records by itself: system use, the console, git, versions and its exception."""
