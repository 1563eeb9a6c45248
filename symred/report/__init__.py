"""`report.html` and its figures, drawn from what the system declares."""
