"""Finding the symmetry: every map that `generated` can declare is put to the judge."""
