"""Checks that need no trust in whoever made a model. They report, and never mend."""
