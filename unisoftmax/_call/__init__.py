"""A call's way in: from its arguments to a task, and on to a back end."""
