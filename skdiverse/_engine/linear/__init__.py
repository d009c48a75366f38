"""Moments, projections and logistic models."""
