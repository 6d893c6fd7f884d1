"""All that depends on how the Agents SDK and the openai client work inside. Check it on each upgrade of either."""
