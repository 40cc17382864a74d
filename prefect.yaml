# The flows that a team's work pool runs. A team's workspace gets a copy with its own work pool and schedule.
# Each worker names its clone in LINEWARDEN_WORKSPACE.
name: linewarden
pull: []
deployments:
  - name: requested-retrain
    description: A retrain on request. `actor` is the e-mail address of whoever asks, who becomes its author.
    entrypoint: flows.unattended.requested_retrain
    work_pool: &pool
      name: linewarden
      job_variables: {env: {PREFECT_LOGGING_EXTRA_LOGGERS: linewarden}}
  - name: scheduled-retrain
    entrypoint: flows.unattended.scheduled_retrain
    work_pool: *pool
    concurrency_limit: 1
  - name: watch-inbox
    entrypoint: flows.unattended.watch_inbox
    work_pool: *pool
    concurrency_limit: 1
  - name: send-notices
    description: Sends the notices that wait, also when no retrain is due.
    entrypoint: flows.unattended.send_notices
    work_pool: *pool
    concurrency_limit: 1
