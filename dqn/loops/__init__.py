"""The loops that connect an agent to environments. They know no algorithm."""
