"""Route choice on a graph."""
