"""The errors and warnings that a program may want to catch by name."""


class PoolExhaustedError(ValueError):
    """The pool has fewer rows that may be picked than were asked for."""

    def __init__(self, message: str, n_possible: int = 0) -> None:
        super().__init__(message)
        self.n_possible = n_possible  #: the ``n_select`` that could have been met


class RepeatedRowsWarning(UserWarning):
    """No distinct row was left, so the selection holds repeats of chosen rows."""


class DroppedRowsWarning(UserWarning):
    """``fit_transform(X, y)`` dropped rows of ``X``, which no longer lines up with ``y``."""
