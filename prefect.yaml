# The flows that a team's work pool runs. A team's workspace gets a copy with its own work pool and schedule.
# Each worker names its clone in LINEWARDEN_WORKSPACE.
name: linewarden
pull: []
deployments:
  - name: validate-delivery
    entrypoint: flows.requested.validate_delivery
    tags: [linewarden]
    work_pool: &pool
      name: linewarden
      job_variables: {env: {PREFECT_LOGGING_EXTRA_LOGGERS: linewarden}}
  - name: ingest-delivery
    entrypoint: flows.requested.ingest_delivery
    tags: [linewarden]
    work_pool: *pool
  - name: requested-retrain
    entrypoint: flows.requested.requested_retrain
    tags: [linewarden]
    work_pool: *pool
  - name: gate-version
    entrypoint: flows.requested.gate_version
    tags: [linewarden]
    work_pool: *pool
  - name: inspect-flight
    entrypoint: flows.requested.inspect_flight
    tags: [linewarden]
    work_pool: *pool
  - name: scheduled-retrain
    entrypoint: flows.unattended.scheduled_retrain
    tags: [linewarden]
    work_pool: *pool
    concurrency_limit: 1
  - name: watch-inbox
    entrypoint: flows.unattended.watch_inbox
    tags: [linewarden]
    work_pool: *pool
    concurrency_limit: 1
  - name: send-notices
    entrypoint: flows.unattended.send_notices
    tags: [linewarden]
    work_pool: *pool
    concurrency_limit: 1
