"""What follows the search: the final test, the figures and the write-up."""
