"""The one k-means, and the groups that are made from it."""
