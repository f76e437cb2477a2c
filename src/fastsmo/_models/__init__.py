"""Fitted models as functions of new rows."""
