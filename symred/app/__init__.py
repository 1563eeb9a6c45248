"""The application: configs, the cache, run folders, studies and the command line."""
