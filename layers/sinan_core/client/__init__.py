"""A client for a Sinan stack, local or deployed. It does not import the Agents SDK."""

from sinan_core.client.api import Client
from sinan_core.client.errors import ApiError, ClientError, Unreachable
from sinan_core.client.stream import Event, Stream
from sinan_core.errors import SinanError
from sinan_core.types.runs import Approval, ApprovalRequest, Decision, DecisionMade, Question, Run
from sinan_core.types.sessions import Agent, Session, Turn

__all__ = [
    "Agent",
    "ApiError",
    "Approval",
    "ApprovalRequest",
    "Client",
    "ClientError",
    "Decision",
    "DecisionMade",
    "Event",
    "Question",
    "Run",
    "Session",
    "SinanError",
    "Stream",
    "Turn",
    "Unreachable",
]
