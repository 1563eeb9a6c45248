"""The search for coordinates in which the equations are sparse.

`search` runs it. `starts` guesses coordinates, `features` holds what an encoder may be made of,
`joint_fit` fits an encoder and equations together, and `forms` looks for sparser forms of a fit.
"""
