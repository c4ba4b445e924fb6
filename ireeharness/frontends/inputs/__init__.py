"""Makes the inputs that the user did not give, from a function's signature and its uses of them."""
