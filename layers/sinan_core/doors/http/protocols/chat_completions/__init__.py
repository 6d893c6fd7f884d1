"""OpenAI's Chat Completions protocol, in which `model` names an agent."""
