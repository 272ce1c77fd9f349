"""The engine's side of sets, dicts and nested lists with run-time contents: keys, pools and their items."""
