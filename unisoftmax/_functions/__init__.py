"""All the mathematics: a file for each function, with its definition, formula and backward."""
