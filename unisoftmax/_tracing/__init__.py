"""Run a user's function on stand-ins for its arrays, and make one program of what it does."""
