"""Prefect flows. Nothing else imports Prefect or Ray."""
