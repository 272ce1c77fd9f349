"""What the rules share: their table, and the conversion of their arguments."""
