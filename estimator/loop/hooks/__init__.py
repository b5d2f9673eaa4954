"""The built-in hooks, one in each file. `order.py` lists them in the order in which they run."""
