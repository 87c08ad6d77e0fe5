"""What settings may be: types, definitions and groups, and the binder that holds values to them."""
