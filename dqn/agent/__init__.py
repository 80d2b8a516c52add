"""The learner and its parts. The equations are in `targets.py` and `losses.py`."""
