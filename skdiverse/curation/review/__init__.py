"""The local web pages in which people label and review images, and the store behind them.

Only `server` and the modules of the pages need the ``review`` extra.
"""
