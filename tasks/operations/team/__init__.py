"""What makes a workspace a team's: clones that share a git remote, a database, storage and MLflow, and no folder."""
