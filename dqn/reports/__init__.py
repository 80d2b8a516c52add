"""Reports: from the runs under a directory to tables, figures and a page."""
