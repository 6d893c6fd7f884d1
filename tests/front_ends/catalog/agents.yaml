agents:
  desk:
    instructions: You are the desk.
    tools: [charge, refund, ask_user]
    model_retry: {max_retries: 1, backoff: {initial_delay: 0.01}}
