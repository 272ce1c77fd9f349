"""What converted code calls: names, attributes, operators, calls and statements."""
