"""What a notebook shows: HTML, plots and tables. It knows files, and nothing of runs."""
