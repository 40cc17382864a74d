"""Running a workspace: opening and creating it, backups, withdrawals, teams, schedules and the synthetic survey."""

__all__ = ["backups", "creation", "garbage", "opening", "retiring", "scheduling", "status", "survey", "withdrawal"]
