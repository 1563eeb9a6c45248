"""The search for sparse equations that `sindy` and `sindy-ae` share."""
