"""Giving a cluster's workers the client's modules and packages."""
