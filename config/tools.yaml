# What the model is told about each tool in tools.py, and how the tool may be run.
tools:
  lookup_order:
    description: Look up an order's item, status and total by its id, such as A1001.
    recovery_hint: Ask the customer to check the id in their confirmation email.
    idempotent: true        # safe to run again after a crash
    visible: true           # customers may see its arguments and result
    mcp: {expose: true, annotations: {readOnlyHint: true}}

  get_invoice:
    description: Get the invoice of an order, with its total and tax.
    idempotent: true
    mcp: {expose: true, annotations: {readOnlyHint: true}}

  refund:
    description: Refund an order, in full unless an amount is given.
    needs_approval: true    # the run pauses until someone decides; who_approves in tools.py says who
