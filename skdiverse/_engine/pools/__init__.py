"""Reading rows, wherever they are stored, and running passes over them."""
