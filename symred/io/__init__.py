"""The way in for users' data, and the way out for results. Nothing here unpickles or evaluates.

A file or an object in memory is first opened as variables or as a table. `series` cuts those
into trajectories with named axes, and `recording` makes one data set of the trajectories.
"""
