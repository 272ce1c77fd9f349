"""What every other part needs: errors, dtypes, declared inputs, nests and files."""
