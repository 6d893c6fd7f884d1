"""OpenAI's Responses protocol, in which `model` names an agent."""
