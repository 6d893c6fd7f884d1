tools:
  search: {description: Search the stock., mcp: {expose: true, annotations: {readOnlyHint: true}}}
  whoami: {mcp: {expose: true}}
  charge: {mcp: {expose: true, annotations: {destructiveHint: true}}}
  refund: {needs_approval: true, mcp: {expose: true}}
  wire: {needs_approval: true, approvers: ["key:owner"]}
  discount: {mcp: {expose: true}}
  crash: {mcp: {expose: true}}
  picture: {mcp: {expose: true}}
  hidden: {mcp: {expose: false}}
