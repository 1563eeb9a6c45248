"""Laws that a system, its symmetry and the components must obey, each giving `Finding`s."""
