"""Great Expectations: the workspace's project, the tables that its suites check, and what follows from a result."""
