"""Where a trace begins and ends: its attempts, and the results and errors that leave the graph."""
