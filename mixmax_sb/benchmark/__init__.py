"""Speed and memory, beside other denoisers."""
