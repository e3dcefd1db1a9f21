"""Datasets: records of any type, with narrow steps and shuffles."""
