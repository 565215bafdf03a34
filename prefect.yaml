# Prefect deployments. `softgauge add` writes each sensor's, and keeps whatever else you put here.
name: softgauge
deployments:
- name: retrain-btp
  entrypoint: softgauge_flows.retrain.retrain
  parameters:
    sensors:
    - btp
  schedules:
  - cron: 20 2 * * *
    timezone: UTC
  concurrency_limit:
    limit: 1
    collision_strategy: CANCEL_NEW
  work_pool:
    name: softgauge
- name: promote
  entrypoint: softgauge_flows.promote.promote
  schedules:
  - interval: 60
  concurrency_limit:
    limit: 1
    collision_strategy: CANCEL_NEW
  work_pool:
    name: softgauge
- name: retrain-loading
  entrypoint: softgauge_flows.retrain.retrain
  parameters:
    sensors:
    - loading
  schedules:
  - cron: 40 2 * * *
    timezone: UTC
  concurrency_limit:
    limit: 1
    collision_strategy: CANCEL_NEW
  work_pool:
    name: softgauge
- name: retrain-stockline
  entrypoint: softgauge_flows.retrain.retrain
  parameters:
    sensors:
    - stockline
  schedules:
  - cron: 0 2 * * *
    timezone: UTC
  concurrency_limit:
    limit: 1
    collision_strategy: CANCEL_NEW
  work_pool:
    name: softgauge
