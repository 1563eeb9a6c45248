"""Many runs from one file: planned, spread over processes, and compared."""
