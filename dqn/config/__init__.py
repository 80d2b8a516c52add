"""From what the user typed to a validated `Config`, and to the code that it names."""
