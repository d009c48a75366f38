"""Tables, plots and a report that show how sets cover a pool."""

__all__ = []
