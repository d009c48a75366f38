"""Exact distances from float32 products, and the searches built on them."""
