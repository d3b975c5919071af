"""Judge a softmax, unisoftmax's or anyone's, on each array library."""
