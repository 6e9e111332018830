"""Physical operators, and the plan of supersteps that they are scheduled into."""
