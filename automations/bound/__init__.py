"""Bound agents: each fire is one agent turn, on rails."""
