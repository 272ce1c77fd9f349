"""`bw.Model` and `bw.Sequential`: putting layers together, and training them."""
