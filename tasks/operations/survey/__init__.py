"""The sample survey: synthetic deliveries for every family, drawn from a seed."""
