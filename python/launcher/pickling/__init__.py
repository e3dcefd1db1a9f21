"""How functions and records become bytes, and what is said of those that cannot."""
