"""`dqn tune`: search for better settings, and check the winner on fresh seeds."""
