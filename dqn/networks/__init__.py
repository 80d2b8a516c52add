"""The parts of a Q-network: input scaling, torsos, layers and heads."""
