"""Chains: bound agents that run one after another. Their inputs, order, placements and scripts."""
