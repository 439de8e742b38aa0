"""One file for each loss, with its function and its Module."""
