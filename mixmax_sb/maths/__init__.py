"""The formulas of the papers, and of the bands and distributions that they rest on."""
