"""Readers for the labels that come with photos. Formats are recognised by their content."""
