"""The worker: jobs from the queue, and the sweep.

A message only starts things. Once its job is in the table, the table holds the job's place in its session, and
the message stands for "work on this session until nothing is left".
"""

from sinan_core.doors.sqs.worker import Worker, make_handler

__all__ = ["Worker", "make_handler"]
