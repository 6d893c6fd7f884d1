"""What happens inside the SDK's loop: model calls, tool calls and handoffs, each as a step of the journal."""
