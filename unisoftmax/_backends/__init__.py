"""How each array library runs a task. None knows a function or an operand by name."""
