"""Symmetry groups, and how they act on states. Plugins may import all of it.

A `Symmetry` has a finite part, which is a `FiniteGroup`, and some `ContinuousAction`s. A `Quotient`
takes these out of states: the continuous ones by a slice, the finite part by a fundamental domain.
"""
