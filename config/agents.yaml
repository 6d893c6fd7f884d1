# Who the agents are. Run `sinan check` after an edit; `sinan dev` reloads by itself.
agents:
  support:
    model: gpt-4o-mini
    description: Answers questions about orders, and refunds them
    instructions: |
      You are the support desk of a small homeware shop. Be brief and friendly.
      Look an order up before you say anything about it, and ask for its id if you have none.
      Hand questions about invoices and charges to billing.
    knowledge: [policies]
    tools: [lookup_order, refund]
    handoffs: [billing]
    guardrails: [blocks_card_numbers, hides_card_numbers, valid_order_id]
    model_retry: {max_retries: 2}

  billing:
    model: gpt-4o-mini
    description: Explains invoices and charges
    instructions: |
      You are the billing desk of a small homeware shop. Quote amounts from the invoice only.
      Hand anything else, refunds included, back to support.
    tools: [get_invoice]
    handoffs: [support]
    guardrails: [blocks_card_numbers, valid_order_id]
    model_retry: {max_retries: 2}

identity:
  roles: roles                  # the claim of a token that lists its user's roles
  # tenant: org_id              # the claim that names their organization, if you serve several
  operators: ["role:support"]   # they decide on customers' refunds, unless the tool names others

mcp_servers:
  orders:
    description: Look up orders and invoices
    tools: [lookup_order, get_invoice]
    guardrails: [valid_order_id]
