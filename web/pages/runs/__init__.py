"""What bound agents did: their runs, and the decisions that led to them."""
