agents:
  desk:
    model: m
    tools: [charge, refund, wire, pay]
    handoffs: [billing]
    turn_budget: {default_turns: 9}
  billing:
    model: m
    instructions: Bill.
limits:
  tokens_per_caller_per_day: 1000
  approval_hours: 876000
