"""Running agents durably. `runs` is a run from outside, `loop` is its inside, and `journal` is what it has done."""
