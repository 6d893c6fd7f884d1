"""What a run has done so far, and the two ways to add to it: a step and a wait."""
