"""The boundary to model hosts. Whatever a host wants, says or refuses, the rest of the runtime sees one shape.

`dialect.py` is the way in. A new quirk is a row in `faults.py` or `adaptations.py`, or a line in a reader.
"""
