agents:
  clerk:
    instructions: You are the clerk.
    tools: [search, charge, refund, wire]
    guardrails: [no_passwords, no_contraband]
  greeter:
    instructions: You greet.
    tools: [refund]
  lobby:
    instructions: You direct visitors.
    handoffs: [clerk]
  sorter:
    instructions: You sort tickets.
    output: Ticket
  patient:
    instructions: You try again.
    model_retry: {max_retries: 1, backoff: {initial_delay: 0.01}}
  vault:
    instructions: You keep secrets.
    callers: ["key:owner"]

mcp_servers:
  shop:
    description: The shop's stock
    tools: [search, whoami, hidden, unmarked, refund, discount, crash, picture]
    write_tools: [charge]
    guardrails: [no_shouting]
    resources:
      - {uri: "shop://hours", description: Opening hours}
      - {uri: "shop://notes/{topic}", description: A caller's notes}
    prompts:
      - name: welcome
        description: Welcome a customer
        arguments: [{name: customer, description: Who arrives}]
  office:
    tools: [whoami]
    callers: ["key:owner"]
    resources: [{uri: "shop://payroll"}]
