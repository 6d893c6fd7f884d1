"""The worker function: runs jobs from the queue, and the sweep once a minute."""

from sinan_core.doors.sqs import make_handler

handler = make_handler()
