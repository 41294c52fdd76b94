"""A client for the judged daemon. `Client.local()` starts a private daemon, so nothing else has to be set up."""

from . import rewards
from .asynchronous import AsyncClient
from .client import Client
from .types import Event, Item, JudgeError, Report, RequestError, Score

__all__ = ["AsyncClient", "Client", "Event", "Item", "JudgeError", "Report", "RequestError", "Score", "rewards"]
